//! Parse the rows of a text matrix, as long as they are plain: a cell between each two separators.

use memchr::memchr;
use rayon::prelude::*;

/// What a row's cells hold.
pub struct Columns {
    separator: u8,
    id: usize,
    is_value: Vec<bool>,
    values: usize,
    /// What stands for a missing value, in any letter case.
    gaps: Vec<String>,
}

impl Columns {
    /// The values come out in the order of their cells. Cells that are neither id nor value are passed over.
    pub fn new(separator: u8, id: usize, is_value: Vec<bool>, gaps: Vec<String>) -> Self {
        let values = is_value.iter().filter(|&&flag| flag).count();
        Self {
            separator,
            id,
            is_value,
            values,
            gaps,
        }
    }

    /// Return the id, and fill `values`.
    fn parse<'a>(&self, line: &'a str, values: &mut [f64]) -> Option<&'a str> {
        let line = line.strip_suffix('\n').unwrap_or(line);
        let (text, mut values) = (line.as_bytes(), values.iter_mut());
        let (mut id, mut start) = (None, 0);
        for (column, &is_value) in self.is_value.iter().enumerate() {
            let rest = text.get(start..)?;
            let length = if is_value {
                let (value, length) = self.value(rest)?;
                *values.next()? = value;
                length
            } else {
                let cell = self.cell(rest);
                let content = unquoted(cell)?;
                if column == self.id {
                    id = str::from_utf8(content).ok();
                }
                cell.len()
            };
            start += length + 1;
        }
        id.filter(|_| start == text.len() + 1)
    }

    /// Return the first cell's number, and the cell's length.
    #[inline]
    fn value(&self, text: &[u8]) -> Option<(f64, usize)> {
        if let Ok((value, length)) = fast_float2::parse_partial(text)
            && text.get(length).is_none_or(|&next| next == self.separator)
        {
            return Some((value, length));
        }
        let cell = self.cell(text);
        let is_gap = |text: &[u8]| {
            self.gaps
                .iter()
                .any(|gap| text.eq_ignore_ascii_case(gap.as_bytes()))
        };
        let value = match unquoted(cell)?.trim_ascii() {
            // Several spaces are one separator.
            b"" if self.separator == b' ' => return None,
            text if is_gap(text) => f64::NAN,
            number => fast_float2::parse(number).ok()?,
        };
        Some((value, cell.len()))
    }

    fn cell<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        &text[..memchr(self.separator, text).unwrap_or(text.len())]
    }
}

/// None for a cell with other quotes than a pair around it, which may hide a separator.
fn unquoted(cell: &[u8]) -> Option<&[u8]> {
    let content = match cell {
        [b'"', inner @ .., b'"'] => inner,
        _ => cell,
    };
    (!content.contains(&b'"')).then_some(content)
}

/// Return each line's id and all values, row by row, or None if any line is not plain.
pub fn parse_rows<'a>(lines: &[&'a str], columns: &Columns) -> Option<(Vec<&'a str>, Vec<f64>)> {
    let mut values = vec![0.0; lines.len() * columns.values];
    let ids = values
        .par_chunks_mut(columns.values.max(1))
        .zip(lines)
        .map(|(row, line)| columns.parse(line, row))
        .collect::<Option<_>>()?;
    Some((ids, values))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id_note_and_two_values(separator: u8) -> Columns {
        Columns::new(
            separator,
            0,
            vec![false, false, true, true],
            vec!["".into(), "na".into(), "null".into()],
        )
    }

    #[test]
    fn every_spelling_of_a_number_equals_the_standard_parser() {
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..50_000 {
            let cells = [(); 2].map(|()| {
                let number = (random.f64() - 0.3) * 10f64.powi(random.i32(-9..12));
                match random.u8(..8) {
                    0 => ["NA", "", "null"][random.usize(..3)].to_string(),
                    1 => format!("{number:e}"),
                    2 => format!("\"{number}\""),
                    _ => format!("{number:.*}", random.usize(..22)),
                }
            });
            let line = format!("\"é 1\",note,{},{}\n", cells[0], cells[1]);
            let (ids, values) = parse_rows(&[&line], &id_note_and_two_values(b',')).unwrap();
            let expected =
                cells.map(|cell| cell.trim_matches('"').parse().unwrap_or(f64::NAN).to_bits());
            assert_eq!(ids, ["é 1"]);
            assert!(
                values.iter().map(|value| value.to_bits()).eq(expected),
                "{line}"
            );
        }
    }

    #[test]
    fn one_line_that_is_not_plain_leaves_all_to_the_caller() {
        for line in [
            "a;b;1",
            "a;b;1;2;",
            "a;b;1;2;3",
            "a;b;1,5;2",
            "a;b;1;2x",
            "\"a;b\";1;2",
            "a;b;1;-",
            "a;b;.;1",
            "",
        ] {
            assert!(
                parse_rows(&["a;b;1;2", line], &id_note_and_two_values(b';')).is_none(),
                "{line}"
            );
        }
        assert!(parse_rows(&["a b  2"], &id_note_and_two_values(b' ')).is_none());
    }
}
