//! Starts a command, and prints its output and its events until it has ended.

use std::error::Error;

use ptykeep_client::api::{Attach, Launch, ListEvents, New};
use ptykeep_client::tokio::{Client, Events, Terminal};
use ptykeep_client::{Dir, Event, Notice, Offset};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let client = Client::new(Dir::from_env()?, "ptykeep");
    let mut events = Events::subscribe(client.clone(), &ListEvents::from_now()).await?;
    let session = client.call(&New::new(Launch::command(["sh", "-c", "seq 3; exit 7"]))).await?;
    // From its first byte, however late this comes.
    let request = Attach::to(&session).read_only(true);
    let mut terminal = Terminal::resume(client, &request, Offset(0)).await?;
    while let Some(event) = terminal.recv().await? {
        match event {
            Event::Output { bytes, .. } => print!("{}", String::from_utf8_lossy(&bytes)),
            Event::Exit(exit) => println!("status {:?}", exit.shell_status()),
            _ => {}
        }
    }
    while let Notice::Event(event) = events.recv().await? {
        if event.session == Some(session.id) {
            println!("event {}", event.kind);
            if event.kind == "exited" {
                break;
            }
        }
    }
    Ok(())
}
