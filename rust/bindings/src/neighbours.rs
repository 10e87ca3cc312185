use numpy::{Element, IntoPyArray, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use slideomics_core::neighbours::{self, Value};

use crate::run::{Floats, Vector, parallel};

#[pyfunction]
fn neighbour_fills<'py>(py: Python<'py>, values: Floats<'py>) -> PyResult<Vector<'py, f64>> {
    let fills = match values {
        Floats::Single(values) => fills(py, &values),
        Floats::Double(values) => fills(py, &values),
    };
    Ok(fills?.into_pyarray(py))
}

fn fills<T: Value + Element>(
    py: Python<'_>,
    values: &PyReadonlyArray2<'_, T>,
) -> PyResult<Vec<f64>> {
    let (columns, values) = (values.shape()[1], values.as_slice()?);
    parallel(py, || neighbours::fills(values, columns))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(neighbour_fills, module)?)
}
