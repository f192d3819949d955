//! The ways to time work: once, repeated, and on many connections.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;

use crate::work::Result;

/// Enough for a steady mean, and few enough that what the repeats leave behind does not count.
const MOST_REPEATS: usize = 200;

#[derive(Clone, Copy)]
pub struct Sample {
    pub time: Duration,
    /// How often the work was done in that time.
    pub count: usize,
    /// Of single requests, where there are many.
    pub p99: Option<Duration>,
}

impl Sample {
    pub fn seconds_each(&self) -> f64 {
        self.time.as_secs_f64() / self.count as f64
    }

    /// Takes all the requests as one piece of work.
    pub fn as_whole(self) -> Self {
        Self { time: self.time, count: 1, p99: None }
    }
}

#[derive(Clone, Copy)]
pub enum Until {
    Count(usize),
    Elapsed(Duration),
    /// Whichever comes first.
    Either(usize, Duration),
}

pub async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<Sample> {
    let started = Instant::now();
    work.await?;
    Ok(Sample { time: started.elapsed(), count: 1, p99: None })
}

/// Repeats numbered work, which times its own part that counts, for about as long as `limit`.
pub async fn repeated(
    limit: Duration,
    mut work: impl AsyncFnMut(usize) -> Result<Sample>,
) -> Result<Sample> {
    let started = Instant::now();
    let mut total = work(0).await?;
    while total.count < MOST_REPEATS && started.elapsed() < limit {
        total.time += work(total.count).await?.time;
        total.count += 1;
    }
    Ok(total)
}

/// Makes numbered requests, each worker starting its next when its last has ended.
pub async fn timed_requests<W>(
    workers: impl IntoIterator<Item = W>,
    until: Until,
    request: impl AsyncFn(&mut W, usize) -> Result,
) -> Result<Sample> {
    let (next, started) = (Cell::new(0), Instant::now());
    let more = || match until {
        Until::Count(count) => next.get() < count,
        Until::Elapsed(limit) => next.get() == 0 || started.elapsed() < limit,
        Until::Either(count, limit) => next.get() < count && started.elapsed() < limit,
    };
    let work = async |mut worker| -> Result<_> {
        let mut times = Vec::new();
        while more() {
            times.push(timed(request(&mut worker, next.replace(next.get() + 1))).await?.time);
        }
        Ok(times)
    };
    let times = try_join_all(workers.into_iter().map(work)).await?;
    let (time, mut times) = (started.elapsed(), times.concat());
    times.sort();
    let count = times.len();
    Ok(Sample { time, count, p99: (count >= 100).then(|| times[count * 99 / 100]) })
}
