#version 330
// Places a point of the spiral, and colours it by how far inside it is. New points fade in.

in vec2 centre, offset;
in float heat, strength, octaves;
uniform float zoom, reach, gain;
uniform vec2 fit;
out vec3 light;

// The colour ramp, from cold to hot.
const vec3 COLORS[6] = vec3[](
    vec3(0.02, 0.45, 1.0), vec3(0.07, 0.16, 1.0), vec3(0.5, 0.07, 0.9),
    vec3(1.0, 0.1, 0.25), vec3(1.0, 0.33, 0.05), vec3(1.0, 0.62, 0.22));

void main() {
    gl_Position = vec4((centre + offset) * zoom * fit, 0.0, 1.0);

    float inwards = log2(reach / (zoom * length(centre)));
    float warmth = clamp(1.15 * (inwards - 1.1) + 3.0 * heat * heat, 0.0, 4.999);
    vec3 color = mix(COLORS[int(warmth)], COLORS[int(warmth) + 1], fract(warmth));
    float fade_in = smoothstep(0.0, 1.0, octaves - inwards);
    light = color * strength * fade_in * gain * 0.7 * exp2(-0.95 * min(inwards, 2.5) + 0.3 * max(inwards - 2.5, 0.0));
}
