//! Compiles the part of RocketMQ's gRPC contract that TMC serves.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const FOLDER: &str = "src/rocketmq/grpc";
    println!("cargo::rerun-if-changed={FOLDER}/contract.proto");
    let services = tonic_prost_build::configure().build_client(false).build_transport(false);
    let services = services.codec_path("tmc_proto::StrictCodec").boxed(".apache.rocketmq.v2.Message.system_properties");
    Ok(services.compile_fds(protox::compile(["contract.proto"], [FOLDER])?)?)
}
