import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Notice, Problem } from "./basics";
import { Icon } from "./icon";

interface DialogProps {
  title: string;
  /** The button's text. */
  verb: string;
  dangerous?: boolean;
  /** What it returns is shown, and the dialog stays. If that is nothing, the dialog closes. */
  act: () => Promise<VNode | undefined>;
  onClose: () => void;
  children: ComponentChildren;
}

/** A form in a modal dialog, which is open for as long as it is rendered. */
export function Dialog({ title, verb, dangerous, act, onClose, children }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [state, setState] = useState<{ isBusy?: boolean; outcome?: VNode }>({});
  const close = (): void => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);

  function submit(event: Event): void {
    event.preventDefault();
    if (state.isBusy) return;
    setState({ isBusy: true });
    act().then(
      (outcome) => (outcome ? setState({ outcome }) : close()),
      (error: unknown) => setState({ outcome: <Problem error={error as Error} /> }),
    );
  }
  return (
    <dialog ref={dialog} onClose={onClose} aria-label={title}>
      <form onSubmit={submit}>
        <h2>{title}</h2>
        {children}
        {state.outcome}
        <footer>
          <button type="button" onClick={close}>
            {dangerous ? "Cancel" : "Close"}
          </button>
          <button class={dangerous ? "danger" : "primary"} aria-disabled={state.isBusy}>
            {verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

interface ConfirmProps {
  verb: string;
  question: string;
  /** Returns what to tell the user afterwards. */
  act: () => Promise<string>;
  children: ComponentChildren;
}

/** A button for what cannot be undone. Its children say what that is. */
export function Confirm({ verb, question, act, children }: ConfirmProps): VNode {
  const [isOpen, setOpen] = useState(false);
  const actAndTell = async (): Promise<undefined> => void toast(await act());
  return (
    <>
      <button onClick={() => setOpen(true)}>{verb}</button>
      {isOpen && (
        <Dialog title={question} verb={verb} dangerous act={actAndTell} onClose={() => setOpen(false)}>
          <p>{children}</p>
        </Dialog>
      )}
    </>
  );
}

interface Toast {
  text: string;
  tone: "good" | "warn" | "bad";
}

/** Tells how an action went, whatever page the user is on by then. */
export function toast(text: string, tone: Toast["tone"] = "good"): void {
  dispatchEvent(new CustomEvent<Toast>("toast", { detail: { text, tone } }));
}

export function Toasts(): VNode {
  const [shown, show] = useState<Toast | undefined>(undefined);
  useLayoutEffect(() => addEventListener("toast", (event) => show((event as CustomEvent<Toast>).detail)), []);
  useLayoutEffect(() => {
    const timer = shown?.tone === "good" ? setTimeout(() => show(undefined), 6000) : undefined;
    return () => clearTimeout(timer);
  }, [shown]);
  return (
    <div class="toast" aria-live="polite">
      {shown && (
        <Notice tone={shown.tone}>
          {shown.text}
          <button class="quiet" aria-label="Dismiss" onClick={() => show(undefined)}>
            <Icon name="close" />
          </button>
        </Notice>
      )}
    </div>
  );
}
