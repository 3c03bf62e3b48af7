//! A Ballista scheduler for lakecull.

fn main() -> std::process::ExitCode {
    lakecull_ballista::server::scheduler()
}
