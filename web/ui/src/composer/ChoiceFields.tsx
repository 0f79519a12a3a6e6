import { Field } from "../kit/Field";
import { type Choice, type Choices, chosen, whoOf } from "./choices";

export function ChoiceFields(props: { label: string; value: Choice; choices: Choices; set: (value: Choice) => void }) {
  const { label, value, choices, set } = props;
  return (
    <div className="fields grow">
      <Field
        label={label}
        options={choices.who}
        value={whoOf(value)}
        set={(who) => set({ ...value, ...chosen(who, value.model) })}
      />
      <Field
        label={`${label}'s model`}
        placeholder="Default"
        suggestions={choices.models(value.harness)}
        value={value.model}
        set={(model) => set({ ...value, model: model || null })}
      />
    </div>
  );
}
