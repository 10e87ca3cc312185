use numpy::{IntoPyArray, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use slideomics_core::sigmoid_net::Network;

use crate::run::{Vector, detached};

/// The trained parameters, and each epoch's error.
#[pyfunction]
fn train_sigmoid_net(
    py: Python<'_>,
    hidden: Vec<usize>,
    mut parameters: Vec<f64>,
    samples: PyReadonlyArray2<'_, f64>,
    targets: Vec<f64>,
    epochs: usize,
    enough: f64,
) -> PyResult<(Vec<f64>, Vec<f64>)> {
    let (inputs, samples) = (samples.shape()[1], samples.as_slice()?);
    let errors =
        detached(py, || {
            Ok(Network::new(inputs, &hidden, &mut parameters)?
                .train(samples, &targets, epochs, enough))
        })?;
    Ok((parameters, errors))
}

#[pyfunction]
fn sigmoid_net_log_odds<'py>(
    py: Python<'py>,
    hidden: Vec<usize>,
    mut parameters: Vec<f64>,
    samples: PyReadonlyArray2<'py, f64>,
) -> PyResult<Vector<'py, f64>> {
    let (inputs, samples) = (samples.shape()[1], samples.as_slice()?);
    let scores = detached(py, || {
        Ok(Network::new(inputs, &hidden, &mut parameters)?.log_odds(samples))
    })?;
    Ok(scores.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(train_sigmoid_net, module)?)?;
    module.add_function(wrap_pyfunction!(sigmoid_net_log_odds, module)?)
}
