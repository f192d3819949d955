//! The flags that make up [`Settings`].

use std::time::Duration;

use clap::{
    ArgAction,
    builder::{BoolishValueParser, RangedU64ValueParser},
};

use super::parse::{at_most, size};
use crate::{
    Settings,
    api::limits::{CACHE_MEMORY, MAX_FILE_BYTES, MAX_KEPT_VERSIONS, TRANSFER_MEMORY},
    memory::{MEMORY_RANGE, MemoryPlan},
};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct SettingsArgs {
    /// How long replaced and deleted files can be restored; 0s keeps none
    #[arg(
        long,
        env = "CASSDAV_KEEP",
        value_name = "TIME",
        default_value = "7d",
        value_parser = at_most("100y")
    )]
    keep: Duration,
    /// Keep just this many earlier versions of one name, in place of thinning them by time
    #[arg(
        long,
        env = "CASSDAV_KEEP_VERSIONS",
        value_name = "COUNT",
        value_parser = RangedU64ValueParser::<usize>::new().range(..=MAX_KEPT_VERSIONS as u64)
    )]
    keep_versions: Option<usize>,
    /// How long events stay in the audit and the change feed, and wait for a hook's receiver
    #[arg(long, env = "CASSDAV_EVENTS_KEEP", value_name = "TIME", default_value = "30d", value_parser = at_most("100y"))]
    events_keep: Duration,
    #[command(flatten)]
    grace: Grace,
    /// Never show a write to one reader and then not to another
    #[arg(
        long,
        env = "CASSDAV_SERIAL_READS",
        value_name = "BOOL",
        default_value = "true",
        default_missing_value = "true",
        num_args = 0..=1,
        action = ArgAction::Set,
        value_parser = BoolishValueParser::new()
    )]
    serial_reads: bool,
    /// The size that an upload or an append may bring a file to
    #[arg(
        long,
        env = "CASSDAV_MAX_FILE_SIZE",
        value_name = "SIZE",
        default_value = "64TiB",
        value_parser = size(1..=MAX_FILE_BYTES)
    )]
    max_file_size: u64,
    /// How long a resumable upload is kept after its last part
    #[arg(
        long,
        env = "CASSDAV_UPLOAD_EXPIRY",
        value_name = "TIME",
        default_value = "1d",
        value_parser = at_most("365d")
    )]
    upload_expiry: Duration,
    /// The memory that the server stays below (default: 512MiB)
    #[arg(long, env = "CASSDAV_MEMORY", value_name = "SIZE", value_parser = size(MEMORY_RANGE))]
    memory: Option<u64>,
    /// The part of it that all transfers share for chunks (default: 96MiB of 512MiB)
    #[arg(
        long,
        env = "CASSDAV_TRANSFER_MEMORY",
        value_name = "SIZE",
        value_parser = size(TRANSFER_MEMORY)
    )]
    transfer_memory: Option<u64>,
    /// The part of it for caches of names, listings and small files
    #[arg(
        long,
        env = "CASSDAV_CACHE_MEMORY",
        value_name = "SIZE",
        default_value = "64MiB",
        value_parser = size(CACHE_MEMORY)
    )]
    cache_memory: u64,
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

impl SettingsArgs {
    pub(super) fn settings(self) -> crate::Result<(Settings, MemoryPlan)> {
        let memory = MemoryPlan::new(self.memory, self.transfer_memory, self.cache_memory)?;
        let settings = Settings {
            keep: self.keep,
            keep_versions: self.keep_versions.unwrap_or(Settings::THINNED),
            events_keep: self.events_keep,
            grace: self.grace.grace,
            serial_reads: self.serial_reads,
            max_file_size: self.max_file_size,
            upload_expiry: self.upload_expiry,
            transfer_memory: memory.transfers,
            cache_memory: self.cache_memory as usize,
        };
        Ok((settings, memory))
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn settings(flags: &[&str]) -> Settings {
        let command =
            SettingsArgs::augment_args(Command::new("serve")).mut_args(|flag| flag.env(None));
        let matches = command.get_matches_from(["serve"].iter().chain(flags));
        SettingsArgs::from_arg_matches(&matches).unwrap().settings().unwrap().0
    }

    #[test]
    fn the_defaults_are_those_of_the_library() {
        assert_eq!(format!("{:?}", settings(&[])), format!("{:?}", Settings::default()));
    }

    #[test]
    fn serial_reads_take_a_value_or_none() {
        assert!(settings(&["--serial-reads", "--keep", "1s"]).serial_reads);
        assert!(!settings(&["--serial-reads=false"]).serial_reads);
    }
}
