use numpy::{IntoPyArray, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use slideomics_core::mixture;

use crate::run::{Vector, parallel};

/// Each row's r and slope.
#[pyfunction]
fn regress_rows<'py>(
    py: Python<'py>,
    xs: PyReadonlyArray2<'py, f64>,
    ys: PyReadonlyArray2<'py, f64>,
) -> PyResult<(Vector<'py, f64>, Vector<'py, f64>)> {
    let (width, xs, ys) = (xs.as_array().ncols(), xs.as_slice()?, ys.as_slice()?);
    let lines = parallel(py, || mixture::regress(xs, ys, width))?;
    let (r, slope): (Vec<_>, Vec<_>) = lines.into_iter().unzip();
    Ok((r.into_pyarray(py), slope.into_pyarray(py)))
}

/// The tumours' labels, row after row, and the columns of a table of all rows' components.
#[pyfunction]
fn fit_mixtures<'py>(
    py: Python<'py>,
    tumours: PyReadonlyArray2<'py, f64>,
    normals: PyReadonlyArray2<'py, f64>,
) -> PyResult<(Vector<'py, u8>, Bound<'py, PyDict>)> {
    let width = tumours.as_array().ncols();
    let (tumours, normals) = (tumours.as_slice()?, normals.as_slice()?);
    let models = parallel(py, || mixture::model_rows(tumours, normals, width))?;

    let table = PyDict::new(py);
    macro_rules! column {
        ($name:literal, |$row:pat_param, $model:pat_param, $component:pat_param| $value:expr) => {{
            let mut values = Vec::new();
            for (row, model) in (0_i64..).zip(&models) {
                for component in &model.components {
                    let ($row, $model, $component) = (row, model, component);
                    values.push($value);
                }
            }
            table.set_item($name, values.into_pyarray(py))?
        }};
    }
    column!("row", |row, _, _| row);
    column!("weight", |_, _, component| component.weight);
    column!("a", |_, _, component| component.beta.a);
    column!("b", |_, _, component| component.beta.b);
    column!("mean", |_, _, component| component.beta.mean());
    column!("samples", |_, _, component| component.samples as i64);
    column!("difference", |_, _, component| component.difference);
    column!("p", |_, _, component| component.p);
    column!("dm_value", |_, _, component| component.dm_value);
    column!("repaired", |_, model, _| model.repaired);
    column!("log_likelihood", |_, model, _| model.log_likelihood);
    let labels: Vec<u8> = models.into_iter().flat_map(|model| model.labels).collect();
    Ok((labels.into_pyarray(py), table))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(regress_rows, module)?)?;
    module.add_function(wrap_pyfunction!(fit_mixtures, module)?)
}
