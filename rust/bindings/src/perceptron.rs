use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use slideomics_core::perceptron;

use crate::run::{Vector, detached};

#[pyclass]
struct Perceptron(perceptron::Perceptron);

#[pymethods]
impl Perceptron {
    #[new]
    fn new(
        py: Python<'_>,
        samples: PyReadonlyArray2<'_, f32>,
        labels: Vec<f32>,
        parameters: PyReadonlyArray1<'_, f32>,
        rate: f64,
        penalty: f32,
    ) -> PyResult<Self> {
        let (samples, parameters) = (samples.as_array(), parameters.as_array().to_vec());
        detached(py, || {
            perceptron::Perceptron::new(samples, labels, parameters, rate, penalty)
        })
        .map(Self)
    }

    fn epoch(
        &mut self,
        py: Python<'_>,
        order: PyReadonlyArray1<'_, usize>,
        batch: usize,
    ) -> PyResult<f64> {
        let order = order.as_slice()?;
        detached(py, || self.0.epoch(order, batch))
    }

    fn parameters<'py>(&self, py: Python<'py>) -> Vector<'py, f32> {
        PyArray1::from_slice(py, &self.0.parameters)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Perceptron>()
}
