fn main() -> std::process::ExitCode {
    ptykeep::main()
}
