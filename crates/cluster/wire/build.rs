const CATALOG: &str = "../catalog/proto";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    println!("cargo::rerun-if-changed={CATALOG}");
    let descriptors = protox::compile(["node.proto", "renewal.proto"], ["proto", CATALOG])?;
    let mut builder = tonic_prost_build::configure().build_transport(false);
    // All files are one package, so the types that `quorate-catalog` has are named one by one.
    for file in descriptors.file.iter().filter(|file| file.name() == "catalog.proto") {
        let messages = file.message_type.iter().map(|it| it.name());
        for name in messages.chain(file.enum_type.iter().map(|it| it.name())) {
            let ours = format!("::quorate_catalog::pb::{name}");
            builder = builder.extern_path(format!(".quorate.v1.{name}"), ours);
        }
    }
    // It may be long, so a node leaves it in the buffer that it came in.
    builder = builder.bytes(".quorate.v1.WholeMessage.bytes");
    builder.skip_debug([".quorate.v1.Loan"]).compile_fds(descriptors)?;
    Ok(())
}
