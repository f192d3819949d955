//! Entries' times, which clients set, and which may lie before 1970.

use std::{
    fmt::{self, Display},
    time::{Duration, SystemTime},
};

use jiff::fmt::rfc2822::DateTimeParser;

use super::limits::{MAX_UNIX_SECONDS, MIN_UNIX_SECONDS};

/// Rounded down.
pub(crate) fn unix_millis(time: SystemTime) -> i64 {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_millis().try_into().unwrap_or(i64::MAX),
        Err(before) => {
            -before.duration().as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i64::MAX)
        }
    }
}

/// Rounded down.
pub(crate) fn unix_seconds(time: SystemTime) -> i64 {
    unix_millis(time).div_euclid(1000)
}

pub(crate) fn from_unix_millis(millis: i64) -> SystemTime {
    let span = Duration::from_millis(millis.unsigned_abs());
    if millis < 0 { SystemTime::UNIX_EPOCH - span } else { SystemTime::UNIX_EPOCH + span }
}

pub(crate) fn system_time(time: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(time)
}

/// Whether every protocol can show it.
pub(crate) fn is_in_range(time: SystemTime) -> bool {
    (MIN_UNIX_SECONDS..=MAX_UNIX_SECONDS.cast_signed()).contains(&unix_seconds(time))
}

pub(crate) fn rfc3339(time: SystemTime) -> impl Display {
    // The one library has no time before 1970, and the other lacks the last day of 9999.
    fmt::from_fn(move |out| match before_1970(time) {
        Some(early) => early.fmt(out),
        None => humantime::format_rfc3339(time).fmt(out),
    })
}

pub(crate) fn parse_rfc3339(text: &str) -> Option<SystemTime> {
    let any_offset = || SystemTime::try_from(text.parse::<jiff::Timestamp>().ok()?).ok();
    any_offset().or_else(|| humantime::parse_rfc3339(text).ok())
}

/// It is lenient, since a condition whose date is not understood does not count.
pub(crate) fn parse_http_date(text: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(text).ok().or_else(|| {
        let time = DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok()?;
        time.try_into().ok()
    })
}

pub(crate) fn before_1970(time: SystemTime) -> Option<jiff::Timestamp> {
    (time < SystemTime::UNIX_EPOCH).then(|| time.try_into().unwrap_or(jiff::Timestamp::MIN))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_time_in_range_is_written_and_read_back() {
        let (first, last) = (MIN_UNIX_SECONDS * 1000, MAX_UNIX_SECONDS.cast_signed() * 1000 + 999);
        for millis in [first, -3_600_000, -1001, -1, 0, 1, last] {
            let time = from_unix_millis(millis);
            assert!(is_in_range(time));
            assert_eq!(parse_rfc3339(&rfc3339(time).to_string()).map(unix_millis), Some(millis));
        }
        assert!(![first - 1, last + 1].map(from_unix_millis).into_iter().any(is_in_range));
        assert_eq!(unix_seconds(SystemTime::UNIX_EPOCH - Duration::from_nanos(1)), -1);
    }
}
