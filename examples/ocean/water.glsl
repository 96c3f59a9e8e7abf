// Shades the water from its texture of slopes, as seen by a camera that looks towards a low sun.
uniform sampler2D slopes;
uniform float metres, aspect;

const vec3 SUN = normalize(vec3(0.25, 0.13, 1.0));

vec3 sky(vec3 ray) {
    float towards_sun = max(dot(ray, SUN), 0.0);
    vec3 air = mix(vec3(1.1, 0.62, 0.36), vec3(0.06, 0.17, 0.42), pow(clamp(2.2 * ray.y, 0.0, 1.0), 0.5));
    return air + vec3(1.0, 0.6, 0.25) * (0.6 * pow(towards_sun, 40.0) + 40.0 * pow(towards_sun, 5000.0));
}

vec3 shade(vec2 at) {
    vec3 ray = normalize(vec3((at.x - 0.5) * aspect, at.y - 0.72, 1.1));
    float distance = 7.0 / max(-ray.y, 1e-4);
    vec2 slope = texture(slopes, ray.xz * distance / metres).xy;
    vec3 normal = normalize(vec3(-slope.x, 1.0, -slope.y)), bounced = reflect(ray, normal);
    float mirror = 0.02 + 0.98 * pow(1.0 - max(-dot(ray, normal), 0.0), 5.0);
    vec3 water = mix(vec3(0.004, 0.03, 0.05), sky(vec3(bounced.x, abs(bounced.y), bounced.z)), mirror);
    return expose(ray.y < 0.0 ? mix(sky(ray), water, exp(-distance / 3000.0)) : sky(ray));
}
