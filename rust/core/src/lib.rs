//! The algorithms of slideomics, on plain slices. Nothing here knows about Python.

pub mod betas;
pub mod clusters;
pub mod delaunay;
mod error;
pub mod forests;
pub mod grid;
pub mod macenko;
pub mod mixture;
pub mod morphometry;
pub mod neighbours;
pub mod numbers;
pub mod perceptron;
pub mod sigmoid_net;
pub mod sites;
pub mod tiles;
pub mod tissue;

pub use error::{Error, Result};
