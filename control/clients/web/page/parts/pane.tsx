// A terminal between its two status lines. Their heights are fixed, so what they say never moves it.

import type { JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Actions } from '../actions.js';
import { needsUser } from '../attention.js';
import type { Session } from '../protocol.js';
import { focusTerminal, select, selection } from '../selection.js';
import { isPhone, isVisible, useStore } from '../store.js';
import { errand, Screen, type ScreenState } from '../terminal/screen.js';
import { forgetLoss, losses } from '../terminal/stream.js';
import { offerWebgl } from '../terminal/webgl.js';
import { conditionOf, pathOf } from '../words.js';
import { IconButton, Line } from './bits.js';
import { FindBar, findsIn } from './find.js';

interface Props {
  session: Session;
  isCurrent: boolean;
  layer: 'tiled' | 'zoomed' | 'covered';
  othersCalling: number;
  home: string;
  actions: Actions;
}

function refusalOf({ liveness, asleep, owner }: Session): string | undefined {
  if (liveness === 'exited') return asleep ? 'It is asleep' : 'Its program has ended';
  return owner.incarnation ? undefined : 'Another tool has this terminal';
}

function useScreen(
  element: { current: HTMLElement | null },
  { session, layer, actions }: Props,
): [Screen | null, ScreenState] {
  const screen = useRef<Screen>(null);
  const [state, setState] = useState<ScreenState>({ driving: false });
  const [isInView, setInView] = useState(false);
  const [isPageVisible, { connection }] = [useStore(isVisible), actions.link.state];
  const isShown = isPageVisible && isInView && layer !== 'covered';
  useLayoutEffect(() => {
    const made = (screen.current = new Screen(element.current as HTMLElement, actions.link, session.id, setState));
    const observer = new IntersectionObserver((entries) => setInView(entries.some((entry) => entry.isIntersecting)));
    observer.observe(element.current as HTMLElement);
    return () => {
      observer.disconnect();
      // The other effects let go of it first.
      queueMicrotask(() => made.dispose());
    };
  }, []);
  useLayoutEffect(() => {
    Object.assign(screen.current as Screen, { refusal: refusalOf(session), onTyped: () => actions.attend(session) });
    screen.current?.terminal.textarea?.setAttribute('aria-label', `Terminal ${session.name}`);
  }, [session.name, session.liveness, session.asleep, session.owner.incarnation, session.attention?.time]);
  useLayoutEffect(() => connection && screen.current?.watch(), [session.incarnation, connection]);
  useLayoutEffect(
    () => (isShown && screen.current ? offerWebgl(screen.current.terminal, session.id) : undefined),
    [isShown],
  );
  useLayoutEffect(() => (isPageVisible ? undefined : screen.current?.release()), [isPageVisible]);
  const due = useStore(errand);
  useLayoutEffect(() => {
    if (due?.session !== session.id) return;
    errand.set(undefined);
    due.run(screen.current as Screen);
  }, [due]);
  return [screen.current, state];
}

export function Pane(props: Props): JSX.Element {
  const { session, isCurrent, layer, othersCalling, home, actions } = props;
  const { id, name } = session;
  const [frame, element] = [useRef<HTMLElement>(null), useRef<HTMLDivElement>(null)];
  const [screen, state] = useScreen(element, props);
  const [loss, isFinding, onPhone] = [useStore(losses)[id], useStore(findsIn) === id, useStore(isPhone)];
  const { kind, word, detail } = conditionOf(session);
  const remedy = actions.remedyFor(session);
  const trouble = state.isWaiting
    ? 'What you typed is waiting, and will arrive whole.'
    : session.liveness === 'live' && state.trouble;
  const place = pathOf(session.cwd, home);
  const { cols, rows } = state.size ?? session;
  const zoom = (): void =>
    select({
      ...selection.value,
      session: layer === 'zoomed' && frame.current?.closest('.apart') ? undefined : id,
      isZoomed: layer !== 'zoomed',
    });
  const choose = ({ target }: Event): void => {
    if ((target as Element).closest('button, input')) return;
    if (!isCurrent) selection.set({ ...selection.value, session: id });
    actions.attend(session);
  };
  useLayoutEffect(() => {
    if (isCurrent && layer === 'tiled') frame.current?.scrollIntoView({ block: 'nearest' });
  }, [isCurrent, layer]);

  return (
    <section
      ref={frame}
      class={`pane ${layer}`}
      inert={layer === 'covered'}
      aria-label={name}
      aria-current={isCurrent || undefined}
      data-calling={needsUser(session) ? kind : undefined}
      onMouseDownCapture={choose}
      onFocusIn={(event) => !isCurrent && choose(event)}
      onClick={({ target }) => !(target as Element).closest('button, input, .xterm') && focusTerminal()}
    >
      <header onDblClick={({ target }) => !onPhone && !(target as Element).closest('button') && zoom()}>
        {onPhone && <IconButton icon="back" label="Back to the list" onClick={() => history.back()} />}
        {onPhone && othersCalling > 0 && (
          <span class="count behind" title="Others that need you">
            {othersCalling}
          </span>
        )}
        <i class={`dot ${kind}`} />
        <Line class="name" text={name} />
        {session.agent && <bdi class="tag">{session.agent.kind}</bdi>}
        <Line class="title" text={session.title || place} />
        {remedy && (
          <button class="button primary" onClick={() => remedy.run()}>
            {remedy.label}
          </button>
        )}
        <IconButton
          icon="search"
          label="Find"
          onClick={() => (selection.set({ ...selection.value, session: id }), findsIn.set(id))}
        />
        {!onPhone && (
          <IconButton
            icon={layer === 'zoomed' ? 'zoomOut' : 'zoomIn'}
            label={layer === 'zoomed' ? 'Zoom out' : 'Zoom in'}
            onClick={zoom}
          />
        )}
        <IconButton icon={onPhone ? 'bin' : 'close'} label="Close" onClick={() => actions.close(session)} />
      </header>
      <div class="body">
        <div class="screen" ref={element} />
        {isFinding && screen && <FindBar screen={screen} />}
        {loss && (
          <div class="banner" role="alert" data-low={(screen?.terminal.buffer.active.cursorY ?? 0) < 6 || undefined}>
            <span>{loss}</span>
            <button class="button" onClick={() => (forgetLoss(id), select({ ...selection.value, session: id }))}>
              Continue typing
            </button>
          </div>
        )}
      </div>
      <footer>
        <b class={kind}>{word}</b>
        <Line
          class={trouble ? 'remark failed' : 'remark'}
          text={trouble || (kind === 'live' && !session.queued ? place : detail)}
        />
        {!onPhone && (
          <span
            class="size"
            title={state.driving ? 'This pane sets the size' : 'Type here to give the session the size of this pane'}
          >
            {session.liveness === 'live' && (state.driving ? 'driving ' : 'watching ')}
            {cols}×{rows}
          </span>
        )}
      </footer>
    </section>
  );
}
