//! The `lakecull` program.

/// The C library's allocator gives each page's buffer back to the system, and faulting the next one in took a third of
/// an update's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    lakecull_cli::main(std::env::args_os())
}
