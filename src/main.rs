//! The `cassdav` command.

use std::ffi::c_char;

use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

/// Each arena and each thread keeps free memory of its own, and huge pages nearly double the peak.
// SAFETY: jemalloc declares this symbol for programs to define, as a pointer to a C string.
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: &c_char =
    unsafe { &*c"narenas:8,tcache_max:4096,dirty_decay_ms:1000,thp:never".as_ptr() };

fn main() -> std::process::ExitCode {
    cassdav::main()
}
