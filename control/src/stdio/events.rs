//! Subscriptions. The log is asked for more only when the caller has read, so a slow one meets a gap and costs nothing.

use std::rc::Rc;

use ptykeep_client::Notice;
use ptykeep_client::api::{self, Done, Error, EventNotice, EventsEnded, EventsGap, Subscription};
use ptykeep_client::tokio::Events;
use tokio::sync::oneshot;

use super::pipes::notification;
use super::{Server, Stream};

pub struct Subscriber {
    subscription: u64,
    events: Events,
    room: Rc<()>,
}

fn line(subscription: u64, notice: Notice) -> String {
    match notice {
        Notice::Event(event) => notification(&EventNotice { subscription, event: *event }),
        _ => notification(&EventsGap { subscription }),
    }
}

impl Server {
    pub(super) async fn subscribe(
        &self,
        params: api::Subscribe,
        opened: &mut Vec<Stream>,
    ) -> Result<Subscription, Error> {
        let (subscription, room) = self.next_stream()?;
        let api::Subscribe { since, app, session, types } = params;
        let request = api::ListEvents { since: since.unwrap_or(u64::MAX), app, session, types, wait: false };
        let events = Events::subscribe(self.client.clone(), &request).await?;
        let since = events.since();
        opened.push(Stream::Events(Subscriber { subscription, events, room }));
        Ok(Subscription { subscription, since })
    }

    pub(super) fn unsubscribe(&self, params: api::Unsubscribe) -> Result<Done, Error> {
        let missing = || api::Code::NotFound.error(format!("there is no subscription {}", params.subscription));
        self.subscriptions.borrow_mut().remove(&params.subscription).ok_or_else(missing)?.abort();
        Ok(Done {})
    }

    /// The receiver is closed once the events that were there already have been written.
    pub(super) fn begin_events(self: &Rc<Server>, subscriber: Subscriber) -> oneshot::Receiver<()> {
        let Subscriber { subscription, mut events, room } = subscriber;
        let (server, (backlog, written)) = (Rc::clone(self), oneshot::channel::<()>());
        let task = tokio::task::spawn_local(async move {
            while let Some(notice) = events.try_recv() {
                server.output.say(line(subscription, notice)).await;
            }
            drop(backlog);
            let error = loop {
                match events.recv().await {
                    Ok(notice) => server.output.say(line(subscription, notice)).await,
                    Err(error) => break error,
                }
            };
            server.output.say(notification(&EventsEnded { subscription, error })).await;
            server.subscriptions.borrow_mut().remove(&subscription);
            drop(room);
        });
        self.subscriptions.borrow_mut().insert(subscription, task.abort_handle());
        written
    }
}
