//! The process's Prometheus metrics. Every label takes its values from a fixed list, but for
//! the folders that have a quota.

use std::{sync::LazyLock, time::UNIX_EPOCH};

use parking_lot::Mutex;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry, TextEncoder, core::Collector,
};

pub(crate) static METRICS: LazyLock<Metrics> =
    LazyLock::new(|| Metrics::new().expect("the metrics have valid and distinct names"));

const SECONDS: [f64; 12] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0, 300.0];

pub(crate) struct Metrics {
    registry: Registry,
    pub requests: IntCounterVec,
    pub request_seconds: HistogramVec,
    pub received_bytes: IntCounter,
    pub sent_bytes: IntCounter,
    pub connections: IntGauge,
    pub transfer_memory: IntGaugeVec,
    pub request_memory: IntGauge,
    pub evictions: IntCounter,
    pub store: StoreMetrics,
    pub commit_conflicts: IntCounter,
    pub sweeper_backlog: IntGauge,
    /// When the first job in the queue falls due, in milliseconds since the epoch.
    pub sweeper_first_due: Mutex<Option<u64>>,
    sweeper_overdue: IntGauge,
    pub sweeper_jobs: IntCounter,
    pub sweeper_damaged_rows: IntCounter,
    pub dropped_log_lines: IntCounter,
    pub certificate_failures: IntCounter,
    pub users_file_broken: IntGauge,
    pub stored_bytes: IntGaugeVec,
    pub stored_entries: IntGaugeVec,
    pub quota_bytes: QuotaMetrics,
    pub quota_files: QuotaMetrics,
}

/// By the path of the quota's folder.
pub(crate) struct QuotaMetrics {
    pub limit: IntGaugeVec,
    pub used: IntGaugeVec,
}

pub(crate) struct StoreMetrics {
    pub read: CallMetrics,
    pub scan: CallMetrics,
    pub seed: CallMetrics,
    pub commit: CallMetrics,
    pub tidy: CallMetrics,
    pub erase: CallMetrics,
    pub finish: CallMetrics,
    pub put_chunk: CallMetrics,
    pub get_chunk: CallMetrics,
}

pub(crate) struct CallMetrics {
    pub seconds: Histogram,
    pub errors: IntCounter,
}

impl Metrics {
    fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("cassdav".into()), None)?;
        let counter = |name, help| register(&registry, IntCounter::new(name, help)?);
        let gauge = |name, help| register(&registry, IntGauge::new(name, help)?);
        let counters = |name, labels: &[&str], help| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels)?)
        };
        let gauges = |name, label, help| {
            register(&registry, IntGaugeVec::new(Opts::new(name, help), &[label])?)
        };
        let times = |name, label, help| {
            let options = HistogramOpts::new(name, help).buckets(SECONDS.into());
            register(&registry, HistogramVec::new(options, &[label])?)
        };
        let seconds = times(
            "store_call_duration_seconds",
            "call",
            "Time of each try of a call to the store.",
        )?;
        let errors = counters("store_errors_total", &["call"], "Tries that failed.")?;
        let call = |name| CallMetrics {
            seconds: seconds.with_label_values(&[name]),
            errors: errors.with_label_values(&[name]),
        };
        Ok(Self {
            requests: counters("http_requests_total", &["method", "status"], "Requests ended.")?,
            request_seconds: times(
                "http_request_duration_seconds",
                "method",
                "Time from a request's head to the end of its response.",
            )?,
            received_bytes: counter("http_received_bytes_total", "Bytes of request bodies.")?,
            sent_bytes: counter("http_sent_bytes_total", "Bytes of response bodies.")?,
            connections: gauge("http_connections", "Open connections.")?,
            transfer_memory: gauges("transfer_memory_bytes", "share", "Transfer memory in use.")?,
            request_memory: gauge("request_memory_bytes", "Held by connections and requests.")?,
            evictions: counter("http_evictions_total", "Connections ended to make room.")?,
            store: StoreMetrics {
                read: call("read"),
                scan: call("scan"),
                seed: call("seed"),
                commit: call("commit"),
                tidy: call("tidy"),
                erase: call("erase"),
                finish: call("finish_extent"),
                put_chunk: call("put_chunk"),
                get_chunk: call("get_chunk"),
            },
            commit_conflicts: counter("commit_conflicts_total", "Commits that lost to another.")?,
            sweeper_backlog: gauge("sweeper_backlog_jobs", "Clean-up jobs queued, due or not.")?,
            sweeper_first_due: Mutex::default(),
            sweeper_overdue: gauge(
                "sweeper_overdue_seconds",
                "How long the oldest clean-up job has been due.",
            )?,
            sweeper_damaged_rows: counter(
                "sweeper_damaged_rows_total",
                "Damaged rows that clean-up met and went past.",
            )?,
            sweeper_jobs: counter("sweeper_jobs_total", "Clean-up jobs done.")?,
            dropped_log_lines: counter(
                "log_dropped_lines_total",
                "Lines the log had no room for.",
            )?,
            certificate_failures: counter(
                "tls_reload_failures_total",
                "Changes of the certificate or key that could not be used.",
            )?,
            users_file_broken: gauge(
                "users_file_broken",
                "1 while the users file or the administrator's password file is unusable.",
            )?,
            stored_bytes: gauges(
                "stored_bytes",
                "kind",
                "Sizes of all files, and of their history.",
            )?,
            stored_entries: gauges("stored_entries", "kind", "Files and folders in the store.")?,
            quota_bytes: QuotaMetrics {
                limit: gauges("quota_limit_bytes", "path", "A folder's quota of bytes.")?,
                used: gauges("quota_used_bytes", "path", "Bytes below a folder that limits them.")?,
            },
            quota_files: QuotaMetrics {
                limit: gauges("quota_limit_files", "path", "A folder's quota of files.")?,
                used: gauges("quota_used_files", "path", "Files below a folder that limits them.")?,
            },
            registry,
        })
    }

    /// In Prometheus's text format.
    pub fn render(&self) -> prometheus::Result<String> {
        // Worked out now, so that it grows even if the sweeper hangs.
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let overdue = self.sweeper_first_due.lock().map_or(0, |due| now.saturating_sub(due));
        self.sweeper_overdue.set((overdue / 1000) as i64);
        TextEncoder.encode_to_string(&self.registry.gather())
    }
}

fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    metric: C,
) -> prometheus::Result<C> {
    registry.register(Box::new(metric.clone())).map(|()| metric)
}
