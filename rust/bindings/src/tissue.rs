use numpy::{IntoPyArray, PyReadonlyArray3};
use pyo3::prelude::*;
use slideomics_core::tissue;

use crate::run::{Vector, detached};

#[pyfunction]
fn find_tissue<'py>(
    py: Python<'py>,
    image: PyReadonlyArray3<'py, u8>,
    mpp: Option<f64>,
    sensitive: bool,
) -> PyResult<(Vector<'py, bool>, Vector<'py, bool>)> {
    let (pixels, shape) = (image.as_slice()?, image.as_array().dim().into());
    let (mask, ink) = detached(py, || tissue::find(pixels, shape, mpp, sensitive))?;
    Ok((mask.into_pyarray(py), ink.into_pyarray(py)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(find_tissue, module)?)
}
