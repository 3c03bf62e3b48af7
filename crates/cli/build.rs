//! Links the program at a fixed address on Linux.
//!
//! A position-independent program must patch every pointer in its tables each time it starts. The time zones alone have
//! a hundred thousand, which took a fifth of a small delete's time. The stack, the heap and the C library still move.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |part: &str| std::env::var(format!("CARGO_CFG_TARGET_{part}")).unwrap_or_default();
    let is_static = target("FEATURE").split(',').any(|feature| feature == "crt-static");
    if target("OS") == "linux" && target("ENV") == "gnu" && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
