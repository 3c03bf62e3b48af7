//! The chores of the lakecull workspace.

fn main() {}
