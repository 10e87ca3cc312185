use numpy::{IntoPyArray, PyReadonlyArray2};
use pyo3::prelude::*;
use slideomics_core::grid;

use crate::run::{Vector, detached};

#[pyfunction]
fn tissue_grid<'py>(
    py: Python<'py>,
    mask: PyReadonlyArray2<'py, bool>,
    size_px: (f64, f64),
    step_px: f64,
    min_tissue: f64,
) -> PyResult<Vector<'py, i64>> {
    let (pixels, width) = (mask.as_slice()?, mask.as_array().ncols());
    let corners = detached(py, || {
        grid::tissue_grid(pixels, width, size_px, step_px, min_tissue)
    })?;
    Ok(corners.into_flattened().into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(tissue_grid, module)?)
}
