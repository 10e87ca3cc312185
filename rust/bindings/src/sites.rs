use numpy::ndarray::ArrayView2;
use numpy::{
    IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyReadwriteArray1,
    PyReadwriteArray2, PyReadwriteArray3,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use slideomics_core::sites::{Betas, components, packing, splits};

use crate::run::{Floats, Vector, parallel};

/// Borrow a matrix of sites by samples along whichever axis is adjacent in memory.
fn lines<T>(matrix: ArrayView2<'_, T>) -> PyResult<Betas<'_, T>> {
    let rows = |view: ArrayView2<'_, T>| view.strides()[1] == 1 || view.ncols() == 1;
    let by_site = rows(matrix) && (matrix.ncols() > 1 || !rows(matrix.t()));
    let view = if by_site {
        matrix
    } else {
        matrix.reversed_axes()
    };
    let lines: Option<Vec<&[T]>> = view.into_outer_iter().map(|line| line.to_slice()).collect();
    let lines = lines.ok_or_else(|| PyValueError::new_err("the betas are strided both ways"))?;
    Ok(if by_site {
        Betas::BySite(lines)
    } else {
        Betas::BySample(lines)
    })
}

macro_rules! with_betas {
    ($py:ident, $matrix:ident, |$betas:ident| $kernel:expr) => {
        match &$matrix {
            Floats::Single(matrix) => {
                let $betas = lines(matrix.as_array())?;
                parallel($py, || $kernel)
            }
            Floats::Double(matrix) => {
                let $betas = lines(matrix.as_array())?;
                parallel($py, || $kernel)
            }
        }
    };
}

#[pyfunction]
fn pack_betas<'py>(
    py: Python<'py>,
    betas: Floats<'py>,
    used: Vec<u32>,
    open: PyReadonlyArray1<'py, bool>,
    rule: (f32, u32),
    mut bits: PyReadwriteArray3<'py, u32>,
    mut means: PyReadwriteArray1<'py, f64>,
) -> PyResult<Vector<'py, u32>> {
    let rule = packing::Rule {
        threshold: rule.0,
        max_gaps: rule.1,
    };
    let (open, means) = (open.as_slice()?, means.as_slice_mut()?);
    let (bits, _) = bits.as_slice_mut()?.as_chunks_mut();
    let gaps = with_betas!(py, betas, |betas| {
        packing::pack(&betas, &used, open, &rule, bits, means)
    });
    Ok(gaps?.into_pyarray(py))
}

#[pyfunction]
fn count_above<'py>(
    py: Python<'py>,
    bits: PyReadonlyArray3<'py, u32>,
    mask: Vec<u32>,
) -> PyResult<Vector<'py, u32>> {
    let (bits, _) = bits.as_slice()?.as_chunks();
    let counts = parallel(py, || splits::count_above(bits, &mask))?;
    Ok(counts.into_flattened().into_pyarray(py))
}

#[pyfunction]
fn best_splits<'py>(
    py: Python<'py>,
    bits: PyReadonlyArray3<'py, u32>,
    classes: [Vec<u32>; 2],
    open: PyReadonlyArray1<'py, bool>,
    balance: f64,
    by_size: bool,
) -> PyResult<(f64, Vector<'py, usize>)> {
    let (bits, open) = (bits.as_slice()?.as_chunks().0, open.as_slice()?);
    let cost = splits::Cost { balance, by_size };
    let (lowest, sites) = parallel(py, || {
        splits::best(bits, [&classes[0], &classes[1]], open, &cost)
    })?;
    Ok((lowest, sites.into_pyarray(py)))
}

#[pyfunction]
fn project_betas<'py>(
    py: Python<'py>,
    betas: Floats<'py>,
    samples: Vec<usize>,
    means: PyReadonlyArray1<'py, f64>,
    weights: Option<PyReadonlyArray2<'py, f32>>,
    mut loadings: PyReadwriteArray2<'py, f32>,
) -> PyResult<Vector<'py, f64>> {
    let weights = weights.as_ref().map(|w| w.as_slice()).transpose()?;
    let (means, weights) = (means.as_slice()?, weights.map(|w| w.as_chunks().0));
    let (loadings, _) = loadings.as_slice_mut()?.as_chunks_mut();
    let scores = with_betas!(py, betas, |betas| {
        components::project(&betas, &samples, means, weights, loadings)
    });
    Ok(scores?.into_flattened().into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("BLOCK_SITES", packing::BLOCK_SITES)?;
    module.add("PROJECTED_VECTORS", components::VECTORS)?;
    module.add_function(wrap_pyfunction!(pack_betas, module)?)?;
    module.add_function(wrap_pyfunction!(count_above, module)?)?;
    module.add_function(wrap_pyfunction!(best_splits, module)?)?;
    module.add_function(wrap_pyfunction!(project_betas, module)?)
}
