use numpy::{IntoPyArray, PyReadonlyArray4, PyReadwriteArray4};
use pyo3::prelude::*;
use slideomics_core::macenko::normalise;

use crate::run::{Vector, parallel};

#[pyfunction]
fn macenko<'py>(
    py: Python<'py>,
    patches: PyReadonlyArray4<'py, u8>,
    mut out: PyReadwriteArray4<'py, u8>,
) -> PyResult<Vector<'py, u8>> {
    let (_, height, width, _) = patches.as_array().dim();
    let (patches, out) = (patches.as_slice()?, out.as_slice_mut()?);
    let fits = parallel(py, || normalise(patches, height * width, out))?;
    let codes: Vec<_> = fits.into_iter().map(|fit| fit as u8).collect();
    Ok(codes.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(macenko, module)?)
}
