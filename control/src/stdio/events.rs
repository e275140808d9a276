//! Subscriptions. The log is asked for more only when the caller has read, so a slow one meets a gap and costs nothing.

use std::rc::Rc;

use ptykeep_client::Notice;
use ptykeep_client::api::{self, Done, Error, EventNotice, EventsEnded, EventsGap, Subscription};
use ptykeep_client::tokio::Events;

use super::pipes::notification;
use super::{Server, Stream};

pub struct Subscriber {
    subscription: u64,
    events: Events,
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
        let subscription = self.next_stream()?;
        let events = Events::subscribe(self.client.clone(), params.since, params.app).await?;
        let since = events.since();
        opened.push(Stream::Events(Subscriber { subscription, events }));
        Ok(Subscription { subscription, since })
    }

    pub(super) fn unsubscribe(&self, params: api::Unsubscribe) -> Done {
        self.subscriptions.borrow_mut().remove(&params.subscription).iter().for_each(|task| task.abort());
        Done {}
    }

    /// Returns once the events that were there already have been written.
    pub(super) async fn begin_events(self: &Rc<Server>, Subscriber { subscription, mut events }: Subscriber) {
        let (server, (backlog, written)) = (Rc::clone(self), tokio::sync::oneshot::channel::<()>());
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
        });
        self.subscriptions.borrow_mut().insert(subscription, task.abort_handle());
        let _ = written.await;
    }
}
