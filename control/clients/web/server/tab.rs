//! One browser tab: its login, its panes, its calls, and its copy of the overview.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use ptykeep_client::api::{Code, Error};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::{interval, timeout};

use crate::protocol::{FromPage, Login, Order, Pane, ToPage};
use crate::token::{Token, random_text};
use crate::{Server, calls, feed};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);
/// The token is read again this often, to see whether it has been revoked.
const TOKEN_CHECK: Duration = Duration::from_secs(1);
const MOST_PANES: usize = 256;

type Refusal = (u16, &'static str);

const WRONG_TOKEN: Refusal = (4401, "The token is wrong, or has been revoked.");
const BAD_MESSAGE: Refusal = (close_code::POLICY, "That is no message of the dashboard.");
const TOO_LONG: Refusal = (close_code::SIZE, "That message is too long, or broken.");
const GONE: Refusal = (close_code::AWAY, "");

async fn send(socket: &mut WebSocket, message: Message) -> Result<(), Refusal> {
    socket.send(message).await.map_err(|_| GONE)
}

/// Dropping the future loses nothing.
async fn receive<T: serde::de::DeserializeOwned>(socket: &mut WebSocket) -> Result<T, Refusal> {
    loop {
        return match socket.recv().await.ok_or(GONE)?.map_err(|_| TOO_LONG)? {
            Message::Text(text) => serde_json::from_str(&text).map_err(|_| BAD_MESSAGE),
            Message::Ping(_) | Message::Pong(_) => continue,
            Message::Binary(_) => Err(BAD_MESSAGE),
            Message::Close(_) => Err(GONE),
        };
    }
}

/// The proofs name the origin, so one that was made for another port is of no use here.
async fn log_in(server: &Server, socket: &mut WebSocket, origin: &str) -> Result<Token, Refusal> {
    let challenge: String = random_text().map_err(|_| GONE)?;
    send(socket, ToPage::Challenge { challenge: &challenge }.into()).await?;
    let login: Login = timeout(LOGIN_TIMEOUT, receive(socket)).await.map_err(|_| GONE)??;
    let is_proven = |token: &Token| token.is_proof(&login.proof, &["page", origin, &challenge]);
    let token: Token = Token::read(&server.options.dir).filter(is_proven).ok_or(WRONG_TOKEN)?;
    let proof: String = token.proof(&["server", origin, &login.challenge]);
    send(socket, ToPage::Welcome { proof, surroundings: &server.options.surroundings }.into()).await?;
    Ok(token)
}

struct Tab {
    server: Arc<Server>,
    outbox: UnboundedSender<Message>,
    feeds: HashMap<Pane, UnboundedSender<Order>>,
}

impl Tab {
    fn handle(&mut self, message: FromPage) -> Result<(), Refusal> {
        let (server, outbox) = (Arc::clone(&self.server), self.outbox.clone());
        match message {
            FromPage::Ping => {
                server.board.check();
                let _ = outbox.send(ToPage::Pong.into());
            }
            FromPage::Refresh => server.board.refresh_soon(),
            FromPage::Watch { .. } if self.feeds.len() >= MOST_PANES => return Err(BAD_MESSAGE),
            FromPage::Watch { pane, session } => {
                drop(self.feeds.insert(pane, feed::start(server, outbox, pane, session)))
            }
            FromPage::Unwatch { pane } => drop(self.feeds.remove(&pane)),
            FromPage::Order { pane, order } => drop(self.feeds.get(&pane).map(|feed| feed.send(order))),
            FromPage::Call { id, method, params, not_after } => drop(tokio::spawn(async move {
                let result: Result<Value, Error> = if not_after.is_some_and(|time| server.now_ms() > time) {
                    Err(Code::Timeout.error("that reached the server too late, and nothing was done"))
                } else {
                    calls::carry_out(&server, &method, params).await
                };
                let (now, error) = (server.now_ms(), result.as_ref().err().cloned());
                let _ = outbox.send(ToPage::Answer { id, now, result: result.ok(), error }.into());
            })),
        }
        Ok(())
    }
}

async fn converse(
    server: Arc<Server>,
    socket: &mut WebSocket,
    origin: &str,
) -> Result<std::convert::Infallible, Refusal> {
    let token: Token = log_in(&server, socket, origin).await?;
    let ((outbox, mut unsent), mut overview, mut checks) =
        (unbounded_channel(), server.board.subscribe(), interval(TOKEN_CHECK));
    checks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    server.board.refresh_soon();
    let mut tab: Tab = Tab { server, outbox, feeds: HashMap::new() };
    loop {
        // In this order an overview goes before the answer that it shows, and a flood keeps no key waiting.
        let message: Option<Message> = tokio::select! {
            biased;
            _ = checks.tick() => Token::read(&tab.server.options.dir).filter(|now| *now == token).map(|_| None).ok_or(WRONG_TOKEN)?,
            message = receive(socket) => tab.handle(message?).map(|()| None)?,
            _ = overview.changed() => overview.borrow_and_update().as_ref().map(|it| {
                ToPage::Overview { sessions: &it.sessions, status: &it.status, age_ms: it.listed_at.elapsed().as_millis() as u64 }.into()
            }),
            message = unsent.recv() => message,
        };
        if let Some(message) = message {
            send(socket, message).await?;
        }
    }
}

pub async fn serve(server: Arc<Server>, mut socket: WebSocket, origin: String) {
    let Err((code, reason)) = converse(server, &mut socket, &origin).await;
    let _ = send(&mut socket, Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await;
}
