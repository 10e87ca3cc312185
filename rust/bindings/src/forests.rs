use numpy::{Element, PyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use slideomics_core::forests::{self, Settings};

use crate::run::{Floats, Vector, parallel};

#[pyclass]
struct Forests(forests::Forests);

#[pymethods]
impl Forests {
    #[new]
    fn new(
        py: Python<'_>,
        values: Floats<'_>,
        labels: Vec<bool>,
        trees: usize,
        top: usize,
        entropy: bool,
    ) -> PyResult<Self> {
        let settings = Settings {
            trees,
            top,
            entropy,
        };
        match values {
            Floats::Single(values) => ranked(py, &values, labels, settings),
            Floats::Double(values) => ranked(py, &values, labels, settings),
        }
    }

    fn grow(&mut self, py: Python<'_>, seeds: Vec<u64>) -> PyResult<()> {
        parallel(py, || {
            self.0.grow(&seeds);
            Ok(())
        })
    }

    fn votes<'py>(&self, py: Python<'py>) -> Vector<'py, i64> {
        PyArray1::from_slice(py, &self.0.votes)
    }

    fn importance<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        PyArray1::from_slice(py, &self.0.importance)
    }
}

fn ranked<T: Copy + Into<f64> + Element>(
    py: Python<'_>,
    values: &PyReadonlyArray2<'_, T>,
    labels: Vec<bool>,
    settings: Settings,
) -> PyResult<Forests> {
    let values = values.as_slice()?;
    parallel(py, || forests::Forests::new(values, labels, settings)).map(Forests)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Forests>()
}
