//! The `Range` header.

use std::ops::Range;

const MAX_RANGES: usize = 64;

/// Which parts of a file to send, in the order asked; none for the whole file.
/// An error is the reason for a 416.
pub(crate) fn select(header: &str, size: u64) -> Result<Vec<Range<u64>>, String> {
    let specs = match header.split_once('=') {
        // Clients that open every file with `bytes=0-` would fail on an empty one.
        Some((unit, specs)) if unit.eq_ignore_ascii_case("bytes") && size > 0 => specs,
        _ => return Ok(Vec::new()),
    };
    let mut ranges = Vec::new();
    let specs = specs.split(',').map(str::trim_ascii).filter(|spec| !spec.is_empty());
    for (index, spec) in specs.enumerate() {
        if index == MAX_RANGES {
            return Err(format!("a request may have {MAX_RANGES} ranges at most"));
        }
        let range = parse(spec, size).ok_or_else(|| {
            format!("the range {spec:?} is malformed; write FIRST-LAST, FIRST- or -LENGTH")
        })?;
        ranges.extend(Some(range).filter(|range| !range.is_empty()));
    }
    if ranges.is_empty() {
        return Err(format!("no range lies within the file's {size} bytes"));
    }
    // Overlaps must not make one request cost many times the file.
    if ranges.iter().map(|range| u128::from(range.end - range.start)).sum::<u128>() > size.into() {
        ranges.clear();
    }
    Ok(ranges)
}

/// The range is empty if it lies past the end.
pub(crate) fn parse(spec: &str, size: u64) -> Option<Range<u64>> {
    match spec.split_once('-')? {
        ("", length) => Some(size.saturating_sub(number(length)?)..size),
        (first, "") => Some(number(first)?..size),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then(|| first..last.saturating_add(1).min(size))
        }
    }
}

pub(crate) fn content_range(range: &Range<u64>, size: u64) -> String {
    format!("bytes {}-{}/{size}", range.start, range.end - 1)
}

fn number(digits: &str) -> Option<u64> {
    let valid = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    valid.then(|| digits.parse().unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::http::common::seeded())]

        #[test]
        fn what_is_selected_lies_within_the_file_and_is_no_larger(
            specs in "(([0-9]{0,3}|9{22})-([0-9]{0,3}|9{22})[, +-]){0,4}",
            size in 0..1000u64,
        ) {
            let ranges = select(&format!("bytes={specs}"), size).unwrap_or_default();
            prop_assert!(ranges.iter().all(|range| range.start < range.end && range.end <= size));
            prop_assert!(ranges.iter().map(|range| range.end - range.start).sum::<u64>() <= size);
        }

        #[test]
        fn a_range_selects_the_bytes_between_its_ends(
            first in 0..40u64,
            last in 0..40u64,
            size in 1..40u64,
        ) {
            let wanted: Vec<_> = (0..size).filter(|at| (first..=last).contains(at)).collect();
            let selected = select(&format!("bytes={first}-{last}"), size);
            prop_assert_eq!(selected.is_err(), wanted.is_empty());
            prop_assert_eq!(selected.into_iter().flatten().flatten().collect::<Vec<_>>(), wanted);
        }
    }
}
