// Small pieces that several parts use.

import type { ComponentChildren, JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { dialog } from '../actions.js';
import type { Session } from '../protocol.js';
import { conditionOf } from '../words.js';

const ICONS = {
  back: 'M10 3 5 8l5 5',
  bin: 'M3 4.5h10M6.5 4.5v-2h3v2M4.5 4.5l.5 9h6l.5-9',
  close: 'm4 4 8 8m0-8-8 8',
  down: 'm3.5 6 4.5 4.5L12.5 6',
  plus: 'M8 3v10M3 8h10',
  search: 'M11 7a4 4 0 1 1-8 0 4 4 0 0 1 8 0m-1 3 3.5 3.5',
  up: 'm3.5 10 4.5-4.5 4.5 4.5',
  zoomIn: 'M9.5 3H13v3.5M6.5 13H3V9.5',
  zoomOut: 'M13.5 6.5h-4v-4m-7 7h4v4',
};

export function Icon({ name }: { name: keyof typeof ICONS }): JSX.Element {
  return (
    <svg viewBox="0 0 16 16" aria-hidden="true">
      <path d={ICONS[name]} />
    </svg>
  );
}

export function IconButton({
  icon,
  label,
  onClick,
}: {
  icon: keyof typeof ICONS;
  label: string;
  onClick: () => void;
}): JSX.Element {
  return (
    <button type="button" class="icon" aria-label={label} title={label} onClick={onClick}>
      <Icon name={icon} />
    </button>
  );
}

/** One line of somebody else's text. If it is cut, its tooltip has the whole. */
export function Line({ text, class: name = '' }: { text: string; class?: string }): JSX.Element {
  return (
    <bdi class={`line ${name}`} title={text}>
      {text || null}
    </bdi>
  );
}

/** Words of the page's own, with commands between backticks. */
export function Advice({ text }: { text: string }): JSX.Element {
  return <>{text.split('`').map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</>;
}

export function Summary({ session, detail }: { session: Session; detail?: string }): JSX.Element {
  const condition = conditionOf(session);
  return (
    <>
      <i class={`dot ${condition.kind}`} />
      <Line class="name" text={session.name} />
      <Line class={`word ${condition.kind}`} text={condition.word} />
      <Line class="detail" text={detail ?? condition.detail} />
    </>
  );
}

export function Dialog({
  title,
  class: name,
  children,
}: {
  title: string;
  class?: string;
  children: ComponentChildren;
}): JSX.Element {
  const element = useRef<HTMLDialogElement>(null);
  const close = (): void => dialog.set(undefined);
  useLayoutEffect(() => {
    element.current?.showModal();
    element.current?.querySelector<HTMLElement>('[data-first]')?.focus();
  }, []);
  return (
    <dialog
      ref={element}
      class={name}
      aria-label={title}
      onCancel={close}
      onMouseDown={({ target }) => target === element.current && close()}
    >
      <div>
        <div class="heading">
          <h2>{title}</h2>
          <IconButton icon="close" label="Cancel" onClick={close} />
        </div>
        {children}
      </div>
    </dialog>
  );
}
