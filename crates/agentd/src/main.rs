fn main() -> std::process::ExitCode {
    agentd::main()
}
