fn main() -> std::process::ExitCode {
    ptykeep_host::main()
}
