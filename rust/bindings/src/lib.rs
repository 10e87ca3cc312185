//! `slideomics._core`: each topic borrows numpy arrays, releases the GIL and maps errors.

use pyo3::prelude::*;

mod betas;
mod clusters;
mod delaunay;
mod forests;
mod grid;
mod macenko;
mod mixture;
mod morphometry;
mod neighbours;
mod numbers;
mod perceptron;
mod run;
mod sigmoid_net;
mod sites;
mod tiles;
mod tissue;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run::threads, module)?)?;
    betas::register(module)?;
    clusters::register(module)?;
    delaunay::register(module)?;
    forests::register(module)?;
    grid::register(module)?;
    macenko::register(module)?;
    mixture::register(module)?;
    morphometry::register(module)?;
    neighbours::register(module)?;
    numbers::register(module)?;
    perceptron::register(module)?;
    sigmoid_net::register(module)?;
    sites::register(module)?;
    tiles::register(module)?;
    tissue::register(module)?;
    Ok(())
}
