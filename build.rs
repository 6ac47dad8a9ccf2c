//! Links the functions that a running operator calls next to each other.
//!
//! They are a third of the code. The kernel maps code in large pieces, so scattered they make all of it resident.

use std::{env::var, path::PathBuf, process::Command};

const LAYOUT: &str = "layout.ld";

fn main() {
    println!("cargo::rerun-if-changed={LAYOUT}");
    let is = |name, value| var(name).is_ok_and(|it| it == value);
    if is("PROFILE", "release")
        && is("TARGET", "x86_64-unknown-linux-gnu")
        && let Some(lld) = bundled_lld()
    {
        let layout = format!("-T{}/{LAYOUT}", env!("CARGO_MANIFEST_DIR"));
        for argument in [format!("-B{}", lld.display()), "-fuse-ld=lld".into(), layout] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}

/// The toolchain's own linker, unless another was asked for. GNU ld does not get through a script of this length.
fn bundled_lld() -> Option<PathBuf> {
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    if var("RUSTC_LINKER").is_ok() || flags.contains("linker") || flags.contains("fuse-ld") {
        return None;
    }
    let output = Command::new(var("RUSTC").ok()?).args(["--print", "target-libdir"]).output().ok()?;
    let tools = PathBuf::from(String::from_utf8(output.stdout).ok()?.trim()).with_file_name("bin");
    tools.join("rust-lld").exists().then(|| tools.join("gcc-ld"))
}
