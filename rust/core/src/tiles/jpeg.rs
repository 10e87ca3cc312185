//! Decode one JPEG tile of a TIFF file, strictly and at a reduced scale.

use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale};

use super::baseline::Baseline;
use super::markers::*;
use super::plan::Plan;
use super::resize::{Size, rgb_len};
use super::structure;

const START_OF_IMAGE: [u8; 2] = [0xFF, 0xD8];
const INVALID_HEADER: &str = "its JPEG header is not valid";
const MAX_CHECKED_PIXELS: usize = 1 << 28;

/// An Adobe segment without its last byte, which is 1 for YCbCr and 0 for RGB.
const ADOBE_SEGMENT: &[u8] = b"\xFF\xEE\x00\x0EAdobe\x00\x64\x00\x00\x00\x00";

/// What the container says about every tile of a level.
pub struct Jpeg<'a> {
    /// The tables that the tiles share, as a JPEG stream without an image. May be empty.
    pub tables: &'a [u8],
    /// Whether the samples are YCbCr, not RGB.
    pub ycbcr: bool,
}

impl Jpeg<'_> {
    /// Return a tile of `size` as packed RGB, `reduction` times smaller, or what is wrong with it.
    pub(super) fn decode(
        &self,
        tile: &[u8],
        size: Size,
        reduction: u32,
    ) -> Result<Vec<u8>, String> {
        let (header, scan) = self.split(tile).ok_or(INVALID_HEADER)?;
        if let Some(plan) = Plan::of(&header).filter(|plan| plan.size == size) {
            match Baseline::new(&plan) {
                Some(fast) => return Ok(fast.decode(scan, self.ycbcr, reduction)?),
                None => structure::check(&plan, scan)?,
            }
        }
        let stream = self.whole_stream(&header, scan);
        let mut decoder = strict_decoder(&stream)?;
        let shape = decoder.info().map(|info| {
            let size = (u32::from(info.width), u32::from(info.height));
            (size, info.components)
        });
        if shape != Some((size, 3)) {
            return Err("its shape is not the declared one".into());
        }

        let mut pixels = vec![0; rgb_len((size.0 / reduction, size.1 / reduction))];
        match reduction {
            1 => decoder.decode_into(&mut pixels),
            2 => decoder.decode_scaled_into(JpegScale::Half, &mut pixels),
            4 => decoder.decode_scaled_into(JpegScale::Quarter, &mut pixels),
            _ => decoder.decode_scaled_into(JpegScale::Eighth, &mut pixels),
        }
        .map_err(cause)?;
        Ok(pixels)
    }

    /// Find what is wrong with an image of any shape, if anything.
    pub fn check(&self, image: &[u8]) -> Result<(), String> {
        let (header, scan) = self.split(image).ok_or(INVALID_HEADER)?;
        let allowed = |size| rgb_len(size) / 3 <= MAX_CHECKED_PIXELS;
        if let Some(plan) = Plan::of(&header).filter(|plan| allowed(plan.size)) {
            return Ok(structure::check(&plan, scan)?);
        }
        let stream = self.whole_stream(&header, scan);
        let mut decoder = strict_decoder(&stream)?;
        let (width, height) = decoder
            .scaled_dimensions(JpegScale::Eighth)
            .filter(|(width, height)| width * height * 64 <= MAX_CHECKED_PIXELS)
            .ok_or("its size is not valid")?;
        decoder
            .decode_scaled_into(JpegScale::Eighth, &mut vec![0; width * height * 3])
            .map_err(cause)
    }

    /// Return the segments of the tables and of a tile's header, and the data that follows them.
    fn split<'t>(&self, tile: &'t [u8]) -> Option<(Vec<u8>, &'t [u8])> {
        let mut header = Vec::new();
        if !self.tables.is_empty() {
            copy_header(self.tables, &mut header)?;
        }
        let scan = copy_header(tile, &mut header)?;
        Some((header, scan))
    }

    /// Make a JPEG file that states the container's colour space.
    fn whole_stream(&self, header: &[u8], scan: &[u8]) -> Vec<u8> {
        [
            &START_OF_IMAGE,
            ADOBE_SEGMENT,
            &[self.ycbcr.into()],
            header,
            scan,
        ]
        .concat()
    }
}

/// A decoder that has read the header, and that will not paper over damage.
fn strict_decoder(stream: &[u8]) -> Result<JpegDecoder<ZCursor<&[u8]>>, String> {
    let options = DecoderOptions::default()
        .set_strict_mode(true)
        .set_max_width(u16::MAX.into())
        .set_max_height(u16::MAX.into());
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(stream), options);
    decoder.decode_headers().map_err(cause)?;
    Ok(decoder)
}

fn cause(error: DecodeErrors) -> String {
    error.to_string().trim().to_owned()
}

/// Append the segments before the first scan's data to `stream`, and return the rest.
///
/// Application segments are left out, as a decoder would take its colour space from them.
fn copy_header<'a>(jpeg: &'a [u8], stream: &mut Vec<u8>) -> Option<&'a [u8]> {
    let mut rest = jpeg.strip_prefix(&START_OF_IMAGE)?;
    let mut sequential = false;
    loop {
        match *rest {
            [] | [0xFF, END_OF_IMAGE, ..] => return Some(rest),
            [0xFF, 0xFF, ..] => rest = &rest[1..],
            [0xFF, marker, high, low, ..] => {
                let length = 2 + usize::from(u16::from_be_bytes([high, low]));
                let (segment, after) = rest.split_at_checked(length)?;
                sequential |= matches!(marker, BASELINE_FRAME | EXTENDED_FRAME);
                match marker {
                    // The range holds the progressive and lossless frames too.
                    BASELINE_FRAME..=HUFFMAN_TABLES | QUANTISERS | RESTART_INTERVAL => {
                        stream.extend_from_slice(segment)
                    }
                    START_OF_SCAN => {
                        stream.extend_from_slice(segment);
                        // A sequential scan holds every bit of every coefficient.
                        let whole = !sequential || segment.ends_with(&[0, 63, 0]);
                        return whole.then_some(after);
                    }
                    FIRST_APPLICATION..=LAST_APPLICATION | COMMENT => {}
                    _ => return None,
                }
                rest = after;
            }
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RGB: Jpeg = Jpeg {
        tables: b"\xFF\xD8\xFF\xDB\x00\x03q\xFF\xD9",
        ycbcr: false,
    };

    #[test]
    fn the_containers_colour_space_replaces_the_tiles() {
        let tile = b"\xFF\xD8\xFF\xE0\x00\x06JFIF\xFF\xFF\xC0\x00\x03f\xFF\xDA\x00\x05\0?\0scan";
        let rest = b"\x00\xFF\xDB\x00\x03q\xFF\xC0\x00\x03f\xFF\xDA\x00\x05\0?\0scan";
        let expected = [&START_OF_IMAGE, ADOBE_SEGMENT, rest].concat();
        let (header, scan) = RGB.split(tile).unwrap();
        assert_eq!(RGB.whole_stream(&header, scan), expected);
    }

    #[test]
    fn random_headers_are_refused() {
        let mut random = fastrand::Rng::with_seed(0);
        let likely = [0xFF, 0xFF, 0xFF, 0, 0, 1, 2, 3, 0xC0, 0xDA, 0xD9, 0xE0];
        for _ in 0..20_000 {
            let mut tile = START_OF_IMAGE.to_vec();
            tile.extend((0..random.usize(..24)).filter_map(|_| random.choice(likely)));
            assert!(RGB.decode(&tile, (16, 16), 1).is_err());
        }
    }
}
