use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use slideomics_core::betas;

use crate::run::{Vector, detached};

#[pyfunction]
fn scan_betas<'py>(
    py: Python<'py>,
    text: &[u8],
) -> PyResult<(Bound<'py, PyBytes>, Vector<'py, f32>)> {
    let rows = detached(py, || betas::scan(text))?;
    Ok((PyBytes::new(py, &rows.probes), rows.betas.into_pyarray(py)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(scan_betas, module)?)
}
