fn main() {
    // In a container, `agentd tell` starts the copy of this executable from a `#!` line, which has
    // no room for the loader's --library-path. The copy's libraries lie beside it.
    println!("cargo::rustc-link-arg-bins=-Wl,--disable-new-dtags,-rpath,$ORIGIN");
    println!("cargo::rerun-if-changed=build.rs");
}
