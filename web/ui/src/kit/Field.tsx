import { useId } from "react";

export interface FieldSpec {
  label: string;
  kind?: "area" | "check";
  /** A closed list. Each is a value, or a value and its label. */
  options?: (string | [string, string])[];
  suggestions?: string[];
  initial?: string | null;
  hint?: string;
  placeholder?: string;
  required?: boolean;
  /** The label is only for screen readers. */
  bare?: boolean;
  rows?: number;
}

/** Every value is text. A box that is not ticked is the empty one. */
export function Field({ value, set, ...spec }: FieldSpec & { value?: string | null; set: (value: string) => void }) {
  const id = useId();
  const common = {
    id,
    value: value ?? "",
    required: spec.required,
    "aria-describedby": spec.hint && `${id}hint`,
    onChange: (event: { target: { value: string } }) => set(event.target.value),
  };
  let control = (
    <input {...common} placeholder={spec.placeholder} list={spec.suggestions && `${id}list`} autoComplete="off" />
  );
  if (spec.kind === "area") control = <textarea {...common} placeholder={spec.placeholder} rows={spec.rows ?? 3} />;
  if (spec.kind === "check") {
    control = (
      <input
        id={id}
        type="checkbox"
        required={spec.required}
        checked={!!value}
        onChange={() => set(value ? "" : "yes")}
      />
    );
  }
  if (spec.options) {
    const options = spec.options.map((option) => (typeof option === "string" ? [option, option] : option));
    if (!options.some(([known]) => known === common.value)) options.unshift([common.value, common.value]);
    control = (
      <select {...common}>
        {options.map(([key, label]) => (
          <option key={key} value={key}>
            {label}
          </option>
        ))}
      </select>
    );
  }
  return (
    <div className={`field ${spec.kind ?? ""}`}>
      <label htmlFor={id} className={spec.bare ? "unseen" : ""}>
        {spec.label}
      </label>
      {control}
      {spec.hint && <small id={`${id}hint`}>{spec.hint}</small>}
      {spec.suggestions && (
        <datalist id={`${id}list`}>
          {spec.suggestions.map((each) => (
            <option key={each} value={each} />
          ))}
        </datalist>
      )}
    </div>
  );
}
