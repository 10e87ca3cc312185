use numpy::{IntoPyArray, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use slideomics_core::clusters;

use crate::run::{Vector, parallel};

#[pyfunction]
fn probe_clusters<'py>(
    py: Python<'py>,
    values: PyReadonlyArray2<'py, f64>,
    sizes: Vec<usize>,
    threshold: f64,
) -> PyResult<Vector<'py, usize>> {
    let (columns, values) = (values.shape()[1], values.as_slice()?);
    Ok(parallel(py, || clusters::label(values, columns, &sizes, threshold))?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(probe_clusters, module)?)
}
