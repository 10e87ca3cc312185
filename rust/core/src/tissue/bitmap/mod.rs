//! Masks of one bit a pixel, whose morphology takes 64 pixels at a time.

mod gaps;

/// Every row ends in at least one clear bit, so a shift never carries a pixel to another row.
#[derive(Clone)]
pub struct Bitmap {
    words: Vec<u64>,
    width: usize,
}

const LOW_BITS: u64 = 0x0101_0101_0101_0101;

impl Bitmap {
    /// A mask with no rows yet.
    pub fn new(width: usize) -> Self {
        let words = Vec::new();
        Self { words, width }
    }

    /// The length to which a row is padded with zeros.
    pub fn padded(width: usize) -> usize {
        64 * (width / 64 + 1)
    }

    /// Add a padded row, set where `flag`, a single bit, is set.
    pub fn push_row(&mut self, flags: &[u8], flag: u8) {
        // The product gathers the low bits of eight bytes in its top byte.
        let pack = |bytes: [u8; 8]| {
            let bits = u64::from_le_bytes(bytes) >> flag.trailing_zeros() & LOW_BITS;
            (bits.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
        };
        let words = flags.as_chunks::<8>().0.as_chunks::<8>().0.iter();
        self.words.extend(words.map(|word| {
            // Most flags are clear over most of a slide, and looking costs less than packing.
            let any = (word.iter()).fold(0, |any, &bytes| any | u64::from_le_bytes(bytes));
            match any & (LOW_BITS * u64::from(flag)) {
                0 => 0,
                _ => u64::from_le_bytes(word.map(pack)),
            }
        }));
    }

    pub fn to_bools(&self) -> Vec<bool> {
        let spread: [[bool; 8]; 256] =
            std::array::from_fn(|byte| std::array::from_fn(|bit| byte >> bit & 1 == 1));
        let mut bools = Vec::with_capacity(64 * self.words.len());
        for row in self.words.chunks(self.stride()) {
            let end = bools.len() + self.width;
            for word in row {
                bools.extend(
                    word.to_le_bytes()
                        .map(|byte| spread[usize::from(byte)])
                        .as_flattened(),
                );
            }
            bools.truncate(end);
        }
        bools
    }

    pub fn and(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a & b)
    }

    pub fn or(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a | b)
    }

    pub fn without(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a & !b)
    }

    pub fn inverted(&self) -> Self {
        let mut inverse = self.full();
        for (word, own) in inverse.words.iter_mut().zip(&self.words) {
            *word ^= own;
        }
        inverse
    }

    /// Spread by `steps` pixels, in an octagon, but only through `within`.
    pub fn grown(&self, steps: usize, within: &Self) -> Self {
        let (stride, count) = (self.stride(), self.words.len());
        let mut words = self.words.clone();
        // Both have a clear row above and below the image.
        let mut plain = vec![0; count + 2 * stride];
        let mut wide = plain.clone();
        for step in 0..steps {
            plain[stride..][..count].copy_from_slice(&words);
            let neighbours = plain[stride - 1..].iter().zip(&plain[stride + 1..]);
            for ((wide, word), (before, after)) in
                wide[stride..].iter_mut().zip(&words).zip(neighbours)
            {
                *wide = word | word << 1 | word >> 1 | before >> 63 | after << 63;
            }
            let rows = if step % 2 == 0 { &wide } else { &plain };
            let around = rows.iter().zip(&rows[2 * stride..]).zip(&wide[stride..]);
            for ((word, open), ((above, below), level)) in
                words.iter_mut().zip(&within.words).zip(around)
            {
                *word |= (above | below | level) & open;
            }
            // A square step that adds nothing leaves nothing for any later step.
            if step % 2 == 0 && words == plain[stride..][..count] {
                break;
            }
        }
        Self { words, ..*self }
    }

    pub fn dilated(&self, radius: usize) -> Self {
        self.grown(radius, &self.full())
    }

    /// The image's border wears nothing away.
    pub fn eroded(&self, radius: usize) -> Self {
        self.inverted().dilated(radius).inverted()
    }

    /// Without the parts that are too narrow for an octagon of this radius.
    pub fn opened(&self, radius: usize) -> Self {
        self.eroded(radius).grown(2 * radius, self)
    }

    /// A mask of the same size, all set.
    pub fn full(&self) -> Self {
        let mut row = vec![u64::MAX; self.width / 64];
        row.push((1 << (self.width % 64)) - 1);
        let words = row.repeat(self.words.len() / row.len());
        Self { words, ..*self }
    }

    fn stride(&self) -> usize {
        Self::padded(self.width) / 64
    }

    fn combine(&self, other: &Self, rule: impl Fn(u64, u64) -> u64) -> Self {
        let pairs = self.words.iter().zip(&other.words);
        let words = pairs.map(|(&a, &b)| rule(a, b)).collect();
        Self { words, ..*self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub fn bitmap_of(pixels: &[bool], width: usize) -> Bitmap {
        let mut bitmap = Bitmap::new(width);
        for row in pixels.chunks(width) {
            let mut flags: Vec<u8> = row.iter().map(|&set| 4 * u8::from(set) + 3).collect();
            flags.resize(Bitmap::padded(width), 0);
            bitmap.push_row(&flags, 4);
        }
        bitmap
    }

    #[test]
    fn morphology_equals_a_search_of_each_neighbourhood() {
        let mut random = fastrand::Rng::with_seed(0);
        for width in [1, 2, 63, 64, 65, 130] {
            let (height, radius) = (random.usize(1..12), random.usize(0..5));
            let pixels: Vec<bool> = (0..width * height).map(|_| random.u8(..40) == 0).collect();
            let bitmap = bitmap_of(&pixels, width);
            let near = |a: usize, b: usize| {
                let (dx, dy) = (
                    (a % width).abs_diff(b % width),
                    (a / width).abs_diff(b / width),
                );
                dx.max(dy) <= radius && dx + dy <= radius + radius.div_ceil(2)
            };
            let all = 0..pixels.len();
            let reached = |a| all.clone().any(|b| pixels[b] && near(a, b));
            let expected: Vec<bool> = all.clone().map(reached).collect();
            assert_eq!(bitmap.dilated(radius).to_bools(), expected);
            let worn = bitmap.inverted().eroded(radius);
            assert_eq!(worn.inverted().to_bools(), expected);
        }
    }
}
