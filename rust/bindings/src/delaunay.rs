use numpy::{IntoPyArray, PyReadonlyArray2};
use pyo3::prelude::*;
use slideomics_core::delaunay;

use crate::run::{Vector, detached};

#[pyfunction]
fn delaunay_edges<'py>(
    py: Python<'py>,
    points: PyReadonlyArray2<'py, f64>,
    max_length: f64,
) -> PyResult<Vector<'py, i64>> {
    let (points, _) = points.as_slice()?.as_chunks();
    Ok(detached(py, || delaunay::edges(points, max_length))?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(delaunay_edges, module)?)
}
