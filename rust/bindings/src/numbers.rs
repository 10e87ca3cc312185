use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use slideomics_core::numbers::{self, Columns};

use crate::run::{Vector, parallel};

#[pyfunction]
fn parse_rows(
    py: Python<'_>,
    lines: Vec<PyBackedStr>,
    separator: u8,
    id_column: usize,
    is_value: Vec<bool>,
    gaps: Vec<String>,
) -> PyResult<Option<(Vec<String>, Vector<'_, f64>)>> {
    let lines: Vec<&str> = lines.iter().map(|line| &**line).collect();
    let columns = Columns::new(separator, id_column, is_value, gaps);
    let rows = parallel(py, || Ok(numbers::parse_rows(&lines, &columns)))?;
    Ok(rows.map(|(ids, values)| {
        (
            ids.into_iter().map(String::from).collect(),
            values.into_pyarray(py),
        )
    }))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(parse_rows, module)?)
}
