use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray4};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use slideomics_core::tiles::{self, Cache, Codec, Jpeg, Level};

use crate::run::parallel;

/// The partly read tiles of an open slide.
#[pyclass]
#[derive(Default)]
struct TileCache {
    process: u32,
    cache: Arc<Cache>,
}

#[pymethods]
impl TileCache {
    #[new]
    fn new() -> Self {
        Self::default()
    }
}

impl TileCache {
    /// A forked child starts afresh, or it could wait for a tile that its parent was decoding.
    fn own(&mut self) -> Arc<Cache> {
        if self.process != std::process::id() {
            self.process = std::process::id();
            self.cache = Arc::default();
        }
        Arc::clone(&self.cache)
    }
}

/// The attributes of a `slideomics.slides.reading.tiff_levels.Tiles`.
#[derive(FromPyObject)]
struct Tiles<'py> {
    path: PathBuf,
    index: u32,
    cache: Bound<'py, TileCache>,
    size: (u32, u32),
    tile_size: (u32, u32),
    offsets: PyReadonlyArray1<'py, u64>,
    lengths: PyReadonlyArray1<'py, u64>,
    jpeg2000: bool,
    tables: PyBackedBytes,
    ycbcr: bool,
    background: [u8; 3],
}

#[pyfunction]
fn read_tiles(
    py: Python<'_>,
    tiles: Tiles<'_>,
    reduction: u32,
    boxes: PyReadonlyArray2<'_, f64>,
    mut out: PyReadwriteArray4<'_, u8>,
) -> PyResult<Vec<(usize, String)>> {
    let cache = tiles.cache.try_borrow_mut()?.own();
    let (tables, ycbcr) = (&tiles.tables, tiles.ycbcr);
    let level = Level {
        path: &tiles.path,
        index: tiles.index,
        cache: &cache,
        size: tiles.size,
        tile_size: tiles.tile_size,
        offsets: tiles.offsets.as_slice()?,
        lengths: tiles.lengths.as_slice()?,
        codec: if tiles.jpeg2000 {
            Codec::Jpeg2000 { ycbcr }
        } else {
            Codec::Jpeg(Jpeg { tables, ycbcr })
        },
        background: tiles.background,
    };
    let (regions, _) = boxes.as_slice()?.as_chunks();
    let (_, height, width, _) = out.as_array().dim();
    let size = (width.try_into()?, height.try_into()?);
    let pixels = out.as_slice_mut()?;
    parallel(py, || tiles::read(&level, reduction, regions, size, pixels))
}

#[pyfunction]
fn jpeg_damage(py: Python<'_>, tables: &[u8], image: &[u8]) -> Option<String> {
    let ycbcr = false;
    py.detach(|| Jpeg { tables, ycbcr }.check(image).err())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<TileCache>()?;
    module.add_function(wrap_pyfunction!(jpeg_damage, module)?)?;
    module.add_function(wrap_pyfunction!(read_tiles, module)?)
}
