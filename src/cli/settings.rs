//! The flags that make up [`Settings`].

use std::time::Duration;

use clap::builder::{BoolishValueParser, RangedU64ValueParser};

use crate::{Settings, service::limits::MAX_KEPT_VERSIONS};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Options {
    /// How long replaced and deleted files can be restored; 0s keeps none
    #[arg(
        long,
        env = "CASSDAV_KEEP",
        value_name = "TIME",
        default_value = "7d",
        value_parser = at_most("100y")
    )]
    keep: Duration,
    /// How many earlier versions of one name are kept
    #[arg(
        long,
        env = "CASSDAV_KEEP_VERSIONS",
        value_name = "COUNT",
        default_value_t = Settings::default().keep_versions,
        value_parser = RangedU64ValueParser::<usize>::new().range(..=MAX_KEPT_VERSIONS as u64)
    )]
    keep_versions: usize,
    #[command(flatten)]
    grace: Grace,
    /// Never show a write to one reader and then not to another, at the price of slower reads
    #[arg(long, env = "CASSDAV_SERIAL_READS", value_parser = BoolishValueParser::new())]
    serial_reads: bool,
}

#[derive(clap::Args)]
pub(super) struct Grace {
    /// How long dropped content stays for running downloads, and a silent upload for its sender
    #[arg(
        long,
        env = "CASSDAV_GRACE",
        value_name = "TIME",
        default_value = "15m",
        value_parser = at_most("1d")
    )]
    pub grace: Duration,
}

impl From<Options> for Settings {
    fn from(options: Options) -> Self {
        let Options { keep, keep_versions, grace: Grace { grace }, serial_reads } = options;
        Self { keep, keep_versions, grace, serial_reads }
    }
}

/// Parses a duration such as `90s` or `7d`.
pub(super) fn at_most(limit: &'static str) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        let parse = |text| humantime::parse_duration(text).map_err(|error| error.to_string());
        let duration = parse(text)?;
        (duration <= parse(limit)?).then_some(duration).ok_or(format!("the limit is {limit}"))
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    #[test]
    fn the_defaults_are_those_of_the_library() {
        let command = Options::augment_args(Command::new("serve")).mut_args(|flag| flag.env(None));
        let options = Options::from_arg_matches(&command.get_matches_from(["serve"])).unwrap();
        assert_eq!(format!("{:?}", Settings::from(options)), format!("{:?}", Settings::default()));
    }
}
