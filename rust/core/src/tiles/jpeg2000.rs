//! Decode one JPEG 2000 tile of an Aperio slide, strictly and at a reduced resolution.

use fast_image_resize::Resizer;
use jpeg2k::{DecodeParameters, Image, ImageComponent};

use super::resize::{Size, resize, rgb_len};
use super::ycbcr_to_rgb;

/// The start of a codestream, and of a size segment with three components.
const START: &[u8] = b"\xFF\x4F\xFF\x51\x00\x2F";
const CODING_STYLE: u8 = 0x52;
const START_OF_DATA: &[u8] = b"\xFF\x93";
const END: &[u8] = b"\xFF\xD9";
/// Arithmetic coding looks like noise, and never gives this many zeros in a row.
const MOST_CODED_ZEROS: u64 = 128;

/// Return a tile of `size` as packed RGB, `reduction` times smaller, or what is wrong with it.
pub(super) fn decode(
    tile: &[u8],
    ycbcr: bool,
    size: Size,
    reduction: u32,
) -> Result<Vec<u8>, String> {
    let style = coding_style(tile, size).ok_or("its JPEG 2000 header is not valid")?;
    if has_hole(tile, packets(style, size)) {
        return Err("a stretch of its JPEG 2000 data is zeroed".into());
    }
    let halvings = u32::from(style[5]).min(reduction.ilog2());
    let parameters = DecodeParameters::new().reduce(halvings).strict(true);
    let image = Image::from_bytes_with(tile, parameters).map_err(|error| error.to_string())?;
    let decoded = (size.0 >> halvings, size.1 >> halvings);
    let pixels = interleave(image.components(), ycbcr, decoded)
        .ok_or("its shape is not the declared one")?;

    let wanted = (size.0 / reduction, size.1 / reduction);
    if decoded == wanted {
        return Ok(pixels);
    }
    let mut shrunk = vec![0; rgb_len(wanted)];
    let whole = [0.0, 0.0, decoded.0.into(), decoded.1.into()];
    let (source, target) = ((&pixels[..], decoded), (&mut shrunk[..], wanted));
    resize(&mut Resizer::new(), source, whole, target).map_err(|error| error.to_string())?;
    Ok(shrunk)
}

/// How many packets a codestream has. Each has at least a byte, which is zero if it is empty.
fn packets(style: &[u8], (width, height): Size) -> u64 {
    let layers = u64::from(u16::from_be_bytes([style[2], style[3]]));
    let precincts = (0..=style[5]).rev().zip(10..).map(|(halvings, place)| {
        let exponents = style.get(place).copied().unwrap_or(0xFF);
        let along = |side: u32, exponent: u8| {
            u64::from(side).div_ceil(1 << (u32::from(halvings) + u32::from(exponent)).min(32))
        };
        along(width, exponents & 15) * along(height, exponents >> 4)
    });
    precincts.sum::<u64>().saturating_mul(3 * layers)
}

/// Whether the data hold a run of zeros, as a failed copy leaves. The decoder accepts any bytes.
fn has_hole(tile: &[u8], packets: u64) -> bool {
    let start = tile.windows(2).position(|pair| pair == START_OF_DATA);
    let data = &tile[start.unwrap_or(0)..];
    let last = data.iter().rposition(|&byte| byte != 0);
    let filled = &data[..last.map_or(0, |last| last + 1)];
    // Zeros after the end marker are padding.
    let data = if filled.ends_with(END) { filled } else { data };
    data.split(|&byte| byte != 0)
        .any(|zeros| zeros.len() as u64 > packets.saturating_add(MOST_CODED_ZEROS))
}

/// The coding style's ten or more bytes, if the header describes unsigned bytes of `size`.
///
/// The decoder allocates whatever a header asks for, so this is settled first.
fn coding_style(tile: &[u8], (width, height): Size) -> Option<&[u8]> {
    let (fields, rest) = tile.strip_prefix(START)?.get(2..)?.split_at_checked(32)?;
    let (components, mut rest) = rest.get(2..)?.split_at_checked(9)?;
    let field = |number: usize| u32::from_be_bytes(fields.as_chunks().0[number]);
    let plain = [0, 1, 2, 3].map(field) == [width, height, 0, 0]
        && field(4) >= width.min(32)
        && field(5) >= height.min(32)
        && components.chunks(3).all(|c| matches!(c, [7, 1 | 2, 1 | 2]));
    loop {
        match *rest {
            [0xFF, CODING_STYLE, 0, length @ 12..=255, ..] if plain => {
                return rest.get(4..2 + usize::from(length));
            }
            [0xFF, CODING_STYLE, ..] => return None,
            [0xFF, _, high, low, ..] => {
                rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..)?;
            }
            _ => return None,
        }
    }
}

/// Pack three components, repeating the samples of those that are subsampled, as OpenSlide does.
fn interleave(components: &[ImageComponent], ycbcr: bool, size: Size) -> Option<Vec<u8>> {
    let components: &[_; 3] = components.try_into().ok()?;
    let mut pixels = vec![0; rgb_len(size)];
    for (channel, component) in components.iter().enumerate() {
        let shift = |full: u32, own| (0..2).find(|shift| full.div_ceil(1 << shift) == own);
        let across = shift(size.0, component.width())?;
        let down = shift(size.1, component.height())?;
        let (samples, width) = (component.data(), component.width() as usize);
        for (y, row) in pixels.chunks_exact_mut(size.0 as usize * 3).enumerate() {
            let samples = &samples[(y >> down) * width..][..width];
            for (x, pixel) in row.chunks_exact_mut(3).enumerate() {
                pixel[channel] = samples[x >> across] as u8;
            }
        }
    }
    if ycbcr {
        for pixel in pixels.as_chunks_mut().0 {
            *pixel = ycbcr_to_rgb(pixel.map(i32::from)).map(|sample| sample as u8);
        }
    }
    Some(pixels)
}
