// A terminal between its two status lines. Their heights are fixed, so what they say never moves it.

import type { CSSProperties, JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Event, Session } from '../../protocol.js';
import type { Actions } from '../actions.js';
import type { Link } from '../link.js';
import { Screen, type ScreenState } from '../terminal/screen.js';
import { offerWebgl } from '../terminal/webgl.js';
import { conditionOf, detailsOf, pathOf } from '../words.js';
import { Line } from './line.js';

interface Props {
  session: Session;
  /** Its call for attention. */
  call: Event | undefined;
  home: string;
  place: CSSProperties;
  layer: 'tiled' | 'zoomed' | 'covered';
  link: Link;
  online: boolean;
  /** Whether the browser shows the page. */
  isVisible: boolean;
  actions: Actions;
}

export function Pane({ session, call, home, place, layer, link, online, isVisible, actions }: Props): JSX.Element {
  const { id, incarnation, name } = session;
  const element = useRef<HTMLDivElement>(null);
  const screen = useRef<Screen>(null);
  const [state, setState] = useState<ScreenState>({ driving: false });
  const isShown = isVisible && layer !== 'covered';

  useLayoutEffect(() => {
    const made = (screen.current = new Screen(element.current as HTMLElement, link, setState));
    // The other effects let go of it first.
    return () => queueMicrotask(() => made.dispose());
  }, [link]);
  useLayoutEffect(() => (online ? screen.current?.watch(id) : undefined), [id, incarnation, online]);
  useLayoutEffect(
    () => (isShown && screen.current ? offerWebgl(screen.current.terminal, id) : undefined),
    [id, isShown],
  );
  useLayoutEffect(() => (isVisible ? undefined : screen.current?.release()), [isVisible]);

  const attend = (): void => void (call && link.send({ type: 'seen', session: id }));
  const { kind, word, reason } = conditionOf(session);
  const trouble = state.loss ?? (kind === 'live' && state.trouble);
  const remark =
    trouble ||
    reason ||
    (call && detailsOf(call)) ||
    [session.foreground, pathOf(session.cwd, home)].filter(Boolean).join(' · ');
  const { cols, rows } = state.size ?? session;

  return (
    <section
      class="pane"
      style={place}
      tabIndex={0}
      inert={layer === 'covered'}
      aria-label={name}
      data-session={id}
      data-calling={call && true}
    >
      <header onDblClick={() => actions.toggleZoom(id)}>
        <i class={`dot ${kind}`} />
        <bdi class="name">{name}</bdi>
        {session.agent && <bdi class="tag">{session.agent.kind}</bdi>}
        <Line class="title" text={state.title ?? session.title} />
        {session.lost && (
          <button class="button" onClick={() => actions.run({ verb: 'restore', session: id })}>
            Restore
          </button>
        )}
        <button
          class="icon"
          tabIndex={-1}
          aria-label="Zoom"
          aria-pressed={layer === 'zoomed'}
          title="Zoom (z)"
          onClick={() => actions.toggleZoom(id)}
        >
          <svg viewBox="0 0 12 12">
            <path d={layer === 'zoomed' ? 'M11 5H7V1M1 7h4v4' : 'M7 2h3v3M5 10H2V7'} />
          </svg>
        </button>
        <button
          class="icon"
          tabIndex={-1}
          aria-label="Close"
          title="Close, with undo (x)"
          onClick={() => actions.run({ verb: 'close', session: id })}
        >
          <svg viewBox="0 0 12 12">
            <path d="m2.5 2.5 7 7m0-7-7 7" />
          </svg>
        </button>
      </header>
      <div class="screen" ref={element} onFocusIn={attend} onKeyUp={attend} onPointerDown={attend} />
      <footer>
        <b class={kind}>{word}</b>
        <Line class={trouble ? 'remark failed' : call && !reason ? 'remark calling' : 'remark'} text={remark} />
        <span title={state.driving ? 'This pane sets the size' : 'Type here to give the session the size of this pane'}>
          {kind === 'live' && (state.driving ? 'driving ' : 'watching ')}
          {cols}×{rows}
        </span>
      </footer>
    </section>
  );
}
