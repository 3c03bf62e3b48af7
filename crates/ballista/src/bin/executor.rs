//! A Ballista executor for lakecull.

fn main() -> std::process::ExitCode {
    lakecull_ballista::server::executor()
}
