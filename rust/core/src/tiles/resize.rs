//! Antialiased resizing with a triangle filter, the one that Pillow calls bilinear.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

use crate::{Error, Result};

/// Width and height in pixels.
pub type Size = (u32, u32);

/// Left, top, right and bottom, which may fall between pixels.
pub type Region = [f64; 4];

/// The length of a packed RGB image.
pub fn rgb_len((width, height): Size) -> usize {
    width as usize * height as usize * 3
}

/// Resize a region of one packed RGB image to fill another.
pub fn resize(
    resizer: &mut Resizer,
    (source, source_size): (&[u8], Size),
    [left, top, right, bottom]: Region,
    (target, target_size): (&mut [u8], Size),
) -> Result<()> {
    let source = TypedImageRef::<U8x3>::from_buffer(source_size.0, source_size.1, source)
        .map_err(refused)?;
    let mut target =
        TypedImage::from_buffer(target_size.0, target_size.1, target).map_err(refused)?;
    let options = ResizeOptions::new()
        .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
        .crop(left, top, span(left, right), span(top, bottom));
    resizer
        .resize_typed(&source, &mut target, &options)
        .map_err(refused)
}

/// `end - start`, rounded so that adding it to `start` does not overshoot the image.
fn span(start: f64, end: f64) -> f64 {
    let span = end - start;
    if start + span > end {
        span.next_down()
    } else {
        span
    }
}

fn refused(error: impl std::error::Error) -> Error {
    Error::Argument(format!("cannot resize: {error}"))
}
