//! The byte after 0xFF that names each segment of a JPEG stream.

pub const BASELINE_FRAME: u8 = 0xC0;
pub const EXTENDED_FRAME: u8 = 0xC1;
pub const HUFFMAN_TABLES: u8 = 0xC4;
pub const FIRST_RESTART: u8 = 0xD0;
pub const END_OF_IMAGE: u8 = 0xD9;
pub const START_OF_SCAN: u8 = 0xDA;
pub const QUANTISERS: u8 = 0xDB;
pub const LINE_COUNT: u8 = 0xDC;
pub const RESTART_INTERVAL: u8 = 0xDD;
pub const FIRST_APPLICATION: u8 = 0xE0;
pub const LAST_APPLICATION: u8 = 0xEF;
pub const COMMENT: u8 = 0xFE;
