//! The lakecull command line.

fn main() {}
