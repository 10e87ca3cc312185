//! How bindings call a kernel.

use std::sync::{Mutex, PoisonError};

use numpy::{PyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use slideomics_core::{Error, Result};

pyo3::import_exception!(slideomics.errors, InputError);

/// What kernels return. Python gives it its shape.
pub type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// A matrix in either precision.
#[derive(FromPyObject)]
pub enum Floats<'py> {
    Single(PyReadonlyArray2<'py, f32>),
    Double(PyReadonlyArray2<'py, f64>),
}

/// Run `kernel` without the GIL and turn its error into a Python exception.
pub fn detached<T: Send>(py: Python<'_>, kernel: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    py.detach(kernel).map_err(|error| match error {
        Error::Argument(_) | Error::File(_) => InputError::new_err(error.to_string()),
    })
}

/// Like `detached`, for a kernel that uses rayon.
pub fn parallel<T: Send>(py: Python<'_>, kernel: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let pool = pool(py)?;
    detached(py, || pool.install(kernel))
}

/// How many threads parallel work should use.
#[pyfunction]
pub fn threads(py: Python<'_>) -> PyResult<usize> {
    Ok(pool(py)?.current_num_threads())
}

/// This process's threads. A forked child inherits none, and would wait for ever on rayon's global pool.
///
/// Holding the GIL keeps a fork from happening while the lock is taken.
fn pool(_py: Python<'_>) -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    if let Some((_, pool)) = slot.filter(|&(owner, _)| owner == process) {
        return Ok(pool);
    }
    let pool = ThreadPoolBuilder::new()
        .build()
        .map_err(|error| PyOSError::new_err(error.to_string()))?;
    Ok(slot.insert((process, Box::leak(Box::new(pool)))).1)
}
