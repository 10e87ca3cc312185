use numpy::{IntoPyArray, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;
use slideomics_core::morphometry::{self, SCALES};

use crate::run::{Vector, detached};

#[pyfunction]
fn label_nuclei<'py>(
    py: Python<'py>,
    mask: PyReadonlyArray2<'py, bool>,
    mpp: f64,
) -> PyResult<Vector<'py, u32>> {
    let (mask, size) = (mask.as_slice()?, mask.as_array().dim().into());
    Ok(detached(py, || morphometry::label(mask, size, mpp))?.into_pyarray(py))
}

#[pyfunction]
fn measure_nuclei<'py>(
    py: Python<'py>,
    rgb: PyReadonlyArray3<'py, u8>,
    mask: PyReadonlyArray2<'py, bool>,
    mpp: f64,
) -> PyResult<Vector<'py, f32>> {
    let (rgb, mask, size) = (
        rgb.as_slice()?,
        mask.as_slice()?,
        mask.as_array().dim().into(),
    );
    Ok(detached(py, || morphometry::measure(rgb, mask, size, mpp))?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MORPHOMETRY_NAMES", morphometry::names())?;
    module.add("MORPHOMETRY_SCALES", (*SCALES.start(), *SCALES.end()))?;
    module.add("MORPHOMETRY_VERSION", morphometry::VERSION)?;
    module.add_function(wrap_pyfunction!(label_nuclei, module)?)?;
    module.add_function(wrap_pyfunction!(measure_nuclei, module)?)
}
